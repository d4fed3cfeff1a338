"""Anthropic's messages, which Claude Code speaks."""

from outrider.api.codecs.base import Codec
from outrider.api.codecs.messages.encoding import error_body
from outrider.api.codecs.messages.parsing import parse_count, parse_messages

MESSAGES = Codec(
    {"/messages": parse_messages, "/messages/count_tokens": parse_count}, error_body, key_header="x-api-key"
)
