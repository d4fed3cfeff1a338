"""How plain text says what a page shows by other means. Word and PDF share it."""

from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from mammoth.docx.dingbats import dingbats

from outrider.errors import InputError
from outrider.text_files import MAX_BYTES

MAX_CHARACTERS = MAX_BYTES
SYMBOL_FONTS = frozenset(font for font, _ in dingbats)

Script = Literal["", "^", "_"]


class StyledText(NamedTuple):
    text: str
    script: Script = ""
    struck: bool = False


def written(spans: Iterable[StyledText]) -> str:
    """As in 10^6, H_{2}O and ~~500~~450."""
    alike = groupby((each for each in spans if each.text), lambda each: (each.script, each.struck))
    joined = [StyledText("".join(each.text for each in group), *look) for look, group in alike]
    parts = []
    for (text, script, struck), following in pairwise([*joined, StyledText("")]):
        if core := text.strip():
            before, _, after = text.partition(core)
            if script:
                is_clear = core.isalnum() and not (after or following.text)[:1].isalnum()
                core = script + (core if is_clear else f"{{{core}}}")
            text = before + (f"~~{core}~~" if struck else core) + after
        parts.append(text)
    return "".join(parts)


def mark(kind: str, detail: str = "") -> str:
    """Stands in the place of what is not text."""
    detail = " ".join(detail.split())
    return f"[{kind}: {detail}]" if detail else f"[{kind}]"


def tick_box(checked: bool) -> str:
    return "[x]" if checked else "[ ]"


def symbol(font: str, character: str) -> str:
    """What a font such as Symbol draws for a character, which may have been moved to U+F0xx."""
    code = ord(character)
    return chr(dingbats.get((font, code - 0xF000 if code >= 0xF000 else code), code))


def symbol_or_mark(font: str, code: int) -> str:
    character = symbol(font, chr(code)) if code < 0x110000 else "\0"
    return character if character.isprintable() else mark("Symbol")


def check_length(characters: int, name: str) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(f"{name} holds more than {MAX_CHARACTERS:,} characters.")
