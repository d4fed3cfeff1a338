"""What a message is drawn from: a flat list of lines, whose spans know their place in the source."""

import re
from typing import Literal, NamedTuple

# A line, a paragraph or a table is laid out whole at every change, so beyond this it goes on as a new one.
LONGEST = 5000  # characters
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdcf\ufe70-\ufefc]")
_WORD = re.compile(r"[^\W\d_]+")


class Span(NamedTuple):
    text: str  # of a formula, its source with the delimiters
    start: int  # in the source
    styles: tuple[str, ...] = ()  # "strong", "em", "s", "code", "math", "display", or a kind from `highlight`
    link: str = ""


class Line(NamedTuple):
    # A code block is a "fence" line, whose marker names its language, and then its "code" lines.
    kind: Literal["text", "heading", "rule", "fence", "code", "table"]
    spans: tuple[Span, ...] = ()
    indent: int = 0
    quoted: bool = False
    marker: str = ""  # a list item's bullet or number
    gap: bool = False  # it begins a paragraph
    level: int = 0  # of a heading
    rows: tuple[tuple[tuple[Span, ...], ...], ...] = ()  # of a table
    alignments: tuple[str, ...] = ()
    joined: bool = False  # the rest of a line that was too long: a copy has no line break before it

    @property
    def right_to_left(self) -> bool:
        """By most of its words, or else its first: such a sentence often starts with a Latin name."""
        if self.kind == "code":
            return False
        spans = [span for cell in self.rows[0] for span in cell] if self.rows else self.spans
        prose = " ".join(span.text for span in spans if not {"code", "math", "display"} & {*span.styles})
        if not _RIGHT_TO_LEFT.search(prose):
            return False
        words = [bool(_RIGHT_TO_LEFT.match(word)) for word in _WORD.findall(prose)]
        return any(words[:1]) or 2 * sum(words) > len(words)


def break_point(text: str, start: int) -> int:
    """Where to end a stretch longer than LONGEST: after a line, a sentence or a word if one is near."""
    earliest, latest = start + LONGEST * 4 // 5, start + LONGEST
    for mark, kept in (("\n", 1), (". ", 1), ("。", 1), (" ", 0)):
        if (found := text.rfind(mark, earliest, latest)) >= 0:
            return found + kept
    return latest


def is_web_link(address: str) -> bool:
    return re.match("https?://", address, re.IGNORECASE) is not None
