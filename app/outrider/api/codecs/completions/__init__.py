"""OpenAI's chat completions, and its older completions."""

from outrider.api.codecs.base import Codec
from outrider.api.codecs.completions.parsing import parse_chat, parse_text
from outrider.api.codecs.openai_errors import error_body

COMPLETIONS = Codec({"/chat/completions": parse_chat, "/completions": parse_text}, error_body)
