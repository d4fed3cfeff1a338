"""Markdown as a flat list of lines to draw, each knowing where in the source its text came from.

HTML and images are off, so they stay text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from outrider.chat.highlight import chunks, highlight

# A paragraph or a table is laid out whole at every change, so beyond this size it goes on as a new one.
_LONGEST_PARAGRAPH = 5000  # characters
_LONGEST_TABLE = 60  # rows
_BEFORE_WORD = re.compile(r"[\s。](?=[^\W\d_])")


class Span(NamedTuple):
    text: str
    start: int  # in the source
    styles: tuple[str, ...] = ()  # "strong", "em", "s", "code", or a kind from `highlight`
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


@cache
def _parser() -> MarkdownIt:
    # Reference links are off too: a definition would have to change text that is long since drawn.
    return MarkdownIt("js-default").disable(["image", "reference", "text_join"])


class MarkdownStream:
    """Parses a growing text, going over only the part that can still change."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._settled = 0  # lines that are final
        self._offset = 0  # where their source ends
        # Inside a long code block: the source that opens it, and how many lines that gives.
        self._lead = ""
        self._lead_lines = 0

    def feed(self, text: str) -> int:
        """Take the whole text so far. Returns how many lines are as they were."""
        same = len(self.lines)
        while True:
            # The same length, so that positions hold: the parser would drop the "\r" of a "\r\n".
            tail = text[self._offset :].replace("\r\n", " \n").replace("\r", " ")
            reader = _Reader(self._lead + tail, self._offset - len(self._lead))
            if overlong := reader.overlong:
                reader = _Reader(reader.source[: overlong.position], reader.shift)
                reader.cut = overlong._replace(lines=len(reader.lines))
            same = min(same, self._take(reader))
            if not overlong:
                return same

    def _take(self, reader: "_Reader") -> int:
        fresh = reader.lines[self._lead_lines :]
        same = self._settled
        for old, new in zip(self.lines[same:], fresh, strict=False):
            if old != new:
                break
            same += 1
        self.lines[self._settled :] = fresh
        if (cut := reader.cut) and cut.position > len(self._lead):
            self._settled += cut.lines - self._lead_lines
            self._offset += cut.position - len(self._lead)
            self._lead, self._lead_lines = cut.lead, cut.lead_lines
        return same


class _Cut(NamedTuple):
    """A place before which nothing can change, and from which parsing can start again."""

    position: int
    lines: int
    lead: str = ""
    lead_lines: int = 0


@dataclass
class _Reader:
    source: str
    shift: int  # from a position in `source` to one in the whole text
    lines: list[Line] = field(default_factory=list)
    cut: _Cut | None = None
    overlong: _Cut | None = None  # where to break the first paragraph or table that is too long

    def __post_init__(self) -> None:
        self._starts = [0, *accumulate(len(line) + 1 for line in self.source.split("\n"))]
        self._position = self._indent = self._quotes = 0
        self._marker = ""
        self._block = _Cut(0, 0)
        tokens = iter(_parser().parse(self.source))
        for token in tokens:
            self._note_start(token)
            self._read(token, tokens)
            if self.overlong:
                break

    def _note_start(self, token: Token) -> None:
        if not token.map:
            return
        if token.level == 0:
            self.overlong = self._find_break(token.type, *token.map)
        position = self._starts[token.map[0]]
        self._position = max(self._position, position)
        outermost = token.level == 0 or (token.level == 1 and token.type == "list_item_open")
        # A line that is still being written may yet turn out to belong to the block before it.
        if outermost and token.map[0] < len(self._starts) - 2:
            self.cut = self._block = _Cut(position, len(self.lines))

    def _find_break(self, kind: str, first: int, end: int) -> _Cut | None:
        start = self._starts[first]
        if kind == "table_open" and end - first > _LONGEST_TABLE + 4:
            header = self.source[start : self._starts[first + 2]]
            return _Cut(self._starts[first + 2 + _LONGEST_TABLE], 0, header)
        if kind == "paragraph_open":
            found = _BEFORE_WORD.search(self.source, start + _LONGEST_PARAGRAPH, self._starts[end] - 1)
            return _Cut(found.end(), 0) if found else None
        return None

    def _read(self, token: Token, rest: Iterator[Token]) -> None:
        match token.type:
            case "list_item_open":
                self._flush_marker()
                self._indent += 1
                self._marker = token.info + token.markup if token.info else "•"
                self._position = self.source.find(token.markup, self._position) + 1
            case "list_item_close":
                self._flush_marker()
                self._indent -= 1
            case "blockquote_open" | "blockquote_close":
                self._quotes += token.nesting
            case "paragraph_open" | "heading_open":
                level = int(token.tag[1]) if token.type == "heading_open" else 0
                for index, spans in enumerate(self._inline(next(rest))):
                    self._add(Line("heading" if level else "text", spans, gap=index == 0, level=level))
            case "hr":
                self._add(Line("rule", gap=True))
            case "fence" | "code_block":
                self._flush_marker()
                self._code(token)
            case "table_open":
                self._flush_marker()
                self._table(rest)

    def _add(self, line: Line) -> None:
        indent = self._indent + self._quotes
        self.lines.append(
            line._replace(indent=indent, quoted=self._quotes > 0, marker=line.marker or self._marker)
        )
        self._marker = ""

    def _flush_marker(self) -> None:
        if self._marker:
            self._add(Line("text", gap=True))

    def _locate(self, text: str) -> int:
        """The parser keeps no columns, but what it gives back comes in the source's order."""
        found = self.source.find(text, self._position, self._position + len(text) + 200)
        if found < 0:
            return self._position + self.shift
        self._position = found + len(text)
        return found + self.shift

    def _inline(self, token: Token) -> list[tuple[Span, ...]]:
        lines: list[list[Span]] = [[]]
        styles: list[str] = []
        link = ""
        for child in token.children or ():
            if child.type in ("softbreak", "hardbreak"):
                lines.append([])
            elif child.type == "link_open":
                link = str(child.attrs["href"])
            elif child.type == "link_close":
                self._locate(link)
                link = ""
            elif child.nesting:
                styles = [*styles, child.tag] if child.nesting > 0 else styles[:-1]
            elif child.content:
                start = self._locate(child.markup if child.type == "text_special" else child.content)
                code = ["code"] if child.type == "code_inline" else []
                lines[-1].append(
                    Span(child.content, start, (*styles, *code), link if is_web_link(link) else "")
                )
        return [tuple(line) for line in lines]

    def _code(self, token: Token) -> None:
        assert token.map
        language = next(iter(token.info.split()), "")
        self._add(Line("fence", marker=language or "text", gap=True))
        number = token.map[0] + (token.type == "fence")
        lead = self.source[self._block.position : self._starts[number]]
        lead_lines = len(self.lines) - self._block.lines
        for index, chunk in enumerate(chunks(token.content.removesuffix("\n").split("\n"))):
            if index and token.type == "fence":
                self.cut = _Cut(self._starts[number], len(self.lines), lead, lead_lines)
            for text, pieces in zip(chunk, highlight("\n".join(chunk), language), strict=True):
                number = min(number + 1, len(self._starts) - 1)
                starts = accumulate(
                    (len(piece) for piece, _ in pieces), initial=self._starts[number] - 1 - len(text)
                )
                spans = (
                    Span(piece, self.shift + start, (kind,))
                    for (piece, kind), start in zip(pieces, starts, strict=False)
                )
                self._add(Line("code", tuple(spans)))

    def _table(self, rest: Iterator[Token]) -> None:
        rows: list[list[tuple[Span, ...]]] = []
        alignments = []
        while (token := next(rest)).type != "table_close":
            if token.type == "tr_open":
                self._note_start(token)
                rows.append([])
            elif token.type == "th_open":
                alignments.append(str(token.attrs.get("style", "")).removeprefix("text-align:"))
            elif token.type == "inline":
                rows[-1].append(self._inline(token)[0])
        self._add(Line("table", gap=True, rows=tuple(map(tuple, rows)), alignments=tuple(alignments)))


class PlainStream:
    """The same for text that is shown as it was typed."""

    def __init__(self) -> None:
        self.lines: list[Line] = []

    def feed(self, text: str) -> int:
        same = max(0, len(self.lines) - 1)
        self.lines[same:] = [Line("text", (Span(line, 0),)) for line in text.split("\n")[same:]]
        return same


def is_web_link(address: str) -> bool:
    return re.match("https?://", address, re.IGNORECASE) is not None
