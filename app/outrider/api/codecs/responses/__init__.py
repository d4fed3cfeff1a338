"""OpenAI's responses, which Codex speaks. Nothing is stored, so each request carries its conversation."""

from outrider.api.codecs.base import Codec
from outrider.api.codecs.openai_errors import error_body
from outrider.api.codecs.responses.parsing import parse_response

RESPONSES = Codec({"/responses": parse_response}, error_body)
