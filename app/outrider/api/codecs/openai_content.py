"""The content of a message, which is alike on all of OpenAI's routes."""

from msgspec import Struct

from outrider.api.codecs.fields import UNSEEN
from outrider.api.errors import invalid, unsupported

_TEXT_PARTS = "input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text"


class _ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


Content = str | list[_ContentPart] | None


def text_of(content: Content, place: str, *, is_result: bool = False) -> str:
    if not isinstance(content, list):
        return content or ""
    for index, part in enumerate(content):
        if part.type not in _TEXT_PARTS and not is_result:
            raise unsupported(f"{place}[{index}]", f"Content of the type '{part.type[:50]}'")
        if part.type in _TEXT_PARTS and part.text is None and part.refusal is None:
            raise invalid(f"{place}[{index}].text", f"{place}[{index}] has no text.")
    return "\n".join(
        part.text or part.refusal or "" if part.type in _TEXT_PARTS else UNSEEN for part in content
    )
