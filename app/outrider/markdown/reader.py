"""Turns a stretch of Markdown into lines, and finds the last place from which parsing can start again.

What is not clearly markup is shown. HTML and images are off, so they stay text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from outrider.markdown import block_rules, inline_rules
from outrider.markdown.formulas import has_words
from outrider.markdown.highlight import chunks, highlight
from outrider.markdown.lines import LONGEST, Line, Span, break_point, is_web_link

_LONGEST_TABLE = 60  # rows
_LONGEST_PARAGRAPH = 120  # lines
_RESUMED = "\ufdef"  # a noncharacter, put before the rest of a broken line so that it starts no new block
_TERM = re.compile(r"\s*(?:(?=.*[\d^=])[\w(][\w ()^=+*/.,-]*)?\s*")
_STYLES = {"code_inline": ("code",), "math": ("math",), "display": ("display",)}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_link(url)

    def normalizeLinkText(self, link: str) -> str:
        return link


@cache
def _parser() -> MarkdownIt:
    # Reference links are off too: a definition would have to change text that is long since drawn.
    parser = _Parser("js-default").disable(["image", "reference", "text_join"])
    return parser.use(block_rules.install).use(inline_rules.install)


class Cut(NamedTuple):
    """A place before which nothing can change."""

    position: int
    lines: int
    lead: str  # made-up source that reopens the lists, quotes and block which are open there
    lead_lines: int  # how many lines that gives


@dataclass
class Reader:
    source: str
    shift: int  # from a position in `source` to one in the whole text
    lines: list[Line] = field(default_factory=list)
    cut: Cut | None = None
    overlong: Cut | None = None  # where to break the first block that is too long

    def __post_init__(self) -> None:
        self._starts = [0, *accumulate(len(line) + 1 for line in self.source.split("\n"))]
        self._position, self._begun = 0, -1
        self._open: list[int] = []  # for each open list item its content's column; 0 for a quote
        self._marker = ""
        tokens = iter(_parser().parse(self.source))
        for token in tokens:
            self._note_start(token)
            self._read(token, tokens)
            if self.overlong:
                break

    def _note_start(self, token: Token) -> None:
        if not token.map or token.map[0] == self._begun:
            return
        self._begun = token.map[0]
        self._position = max(self._position, self._starts[self._begun])
        # A line that is still being written may yet turn out to belong to the block before it.
        if self._begun + (token.type == "table_open") < len(self._starts) - 2 and not self._marker:
            self.cut = self._cut(self._starts[self._begun])

    def _cut(self, position: int, *whole: str, lines: int = 0, rest_of: str | None = None) -> Cut:
        """`whole` source lines reopen the block and give `lines`; `rest_of` starts a broken line."""
        opening = prefix = ""
        for outer, column in zip([0, *self._open], self._open, strict=False):
            width = column - outer
            marker = "-" if width == 2 else "1" * min(width - 2, 9) + "."
            opening += marker.ljust(width) if column else "> "
            prefix += " " * width if column else "> "
        lead = f"{opening}# x\n" + "".join(f"{prefix}{line}\n" for line in whole)
        lead += "" if rest_of is None else prefix + rest_of + _RESUMED
        return Cut(position, len(self.lines), lead, max(1, sum(map(bool, self._open))) + lines)

    def _long_line(self, first: int, end: int) -> int | None:
        starts = self._starts
        return next((n for n in range(first, end) if starts[n + 1] - 1 - starts[n] > LONGEST), None)

    def _read(self, token: Token, rest: Iterator[Token]) -> None:
        match token.type:
            case "list_item_open":
                self._flush_marker()
                self._open.append(token.meta.get("indent", 2))
                self._position = self.source.find(token.markup, self._position) + 1
                # Before nothing, or before a term such as "4x", a bullet may be a sign.
                content = self.source[self._position : self._starts[self._begun + 1]][:200]
                sign = _TERM.fullmatch(content) and not has_words(content)
                self._marker = token.info + token.markup if token.info or sign else "•"
            case "list_item_close":
                self._flush_marker()
                self._open.pop()
            case "blockquote_open":
                self._open.append(0)
            case "blockquote_close":
                self._open.pop()
            case "paragraph_open" | "heading_open":
                self._prose(token, next(rest))
            case "hr":
                self._add(Line("rule", gap=True))
            case "fence" | "code_block":
                self._flush_marker()
                self._code(token)
            case "table_open":
                self._flush_marker()
                self._table(token, rest)

    def _add(self, line: Line) -> None:
        marker, self._marker = line.marker or self._marker, ""
        self.lines.append(line._replace(indent=len(self._open), quoted=0 in self._open, marker=marker))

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

    def _prose(self, token: Token, inline: Token) -> None:
        assert token.map
        level = int(token.tag[1]) if token.type == "heading_open" else 0
        start, end = (self._starts[line] for line in token.map)
        enough = token.map[0] + _LONGEST_PARAGRAPH
        if enough + 1 < token.map[1] and self._starts[enough] - start <= LONGEST:
            self.overlong = self._cut(self._starts[enough])
        elif min(end, len(self.source)) - start > LONGEST:
            position = break_point(self.source, start)
            rest_of = None if self.source[position - 1] == "\n" else "#" * level + " " * bool(level)
            self.overlong = self._cut(position, rest_of=rest_of)
        joined = inline.content.startswith(_RESUMED)
        for index, spans in enumerate(self._inline(inline)):
            line = Line("heading" if level else "text", spans, level=level)
            self._add(line if index else line._replace(gap=not joined, joined=joined))

    def _inline(self, token: Token, in_cell: bool = False) -> list[tuple[Span, ...]]:
        lines: list[list[Span]] = [[]]
        styles: list[str] = []
        link, children = "", token.children or []
        for child in children:
            if child.type in ("softbreak", "hardbreak"):
                lines.append([])
            elif child.type == "link_open":
                link = str(child.attrs["href"])
            elif child.type == "link_close":
                self._locate(link)
                link = ""
            elif child.nesting:
                styles = [*styles, child.tag] if child.nesting > 0 else styles[:-1]
            elif text := child.content.removeprefix(_RESUMED):
                start = self._locate(child.markup if child.type == "text_special" else text)
                text = "\n" if child.type == "br" and in_cell and len(children) > 1 else text
                lines[-1].append(Span(text, start, (*styles, *_STYLES.get(child.type, ())), link))
        return [tuple(line) for line in lines]

    def _code(self, token: Token) -> None:
        assert token.map
        language = next(iter(token.info.split()), "")
        first = number = token.map[0] + (token.type == "fence")
        self._add(Line("fence", marker=token.info or "text", gap=True))
        if (long := self._long_line(*token.map)) is not None:
            position = break_point(self.source, self._starts[long])
            self.overlong = self._code_cut(token, position, max(0, long - first), broken=True)
            return
        if language.lower() in block_rules.MARKDOWN_NAMES:
            language = ""  # a lexer that starts afresh could not tell an inner fence's end from its start
        for index, chunk in enumerate(chunks(token.content.removesuffix("\n").split("\n"))):
            if index:
                self.cut = self._code_cut(token, self._starts[number], number - first)
            for text, pieces in zip(chunk, highlight("\n".join(chunk), language), strict=True):
                number = min(number + 1, len(self._starts) - 1)
                if joined := text.startswith(_RESUMED):
                    text, pieces = text[1:], [(text[1:], "")]
                starts = accumulate(
                    (len(piece) for piece, _ in pieces), initial=self._starts[number] - 1 - len(text)
                )
                spans = (
                    Span(piece, self.shift + start, (kind,))
                    for (piece, kind), start in zip(pieces, starts, strict=False)
                )
                self._add(Line("code", tuple(spans), joined=joined))

    def _code_cut(self, token: Token, position: int, row: int, broken: bool = False) -> Cut:
        if token.type == "code_block":
            return self._cut(position, "    x", lines=2, rest_of="    " if broken else None)
        fence = " " * token.meta["indent"] + token.markup
        depth, announced = token.meta["states"][row]
        whole = [f"{fence} {token.info[:40]}", *[f"{fence}x"] * depth, *[":"] * announced]
        return self._cut(position, *whole, lines=len(whole), rest_of="" if broken else None)

    def _table(self, token: Token, rest: Iterator[Token]) -> None:
        assert token.map
        first, end = token.map
        starts, long = self._starts, self._long_line(first, end)
        for line in range(first + 3, min(end - 2, end if long is None else long + 1)):
            if line - first - 2 >= _LONGEST_TABLE or starts[line] - starts[first + 2] > LONGEST:
                self.overlong = self._cut(starts[line], *token.meta["head"])
                return
        if long is not None:
            self.overlong = self._cut(break_point(self.source, starts[long]), rest_of="")
            return
        rows, alignments = [], tuple(token.meta["alignments"])
        for row, width in enumerate(token.meta["widths"]):
            self._position = max(self._position, starts[first + row + bool(row)])
            cells = [self._inline(next(rest), in_cell=True)[0] for _ in range(width)]
            rows.append((*cells, *[()] * (len(alignments) - width)))
        self._add(Line("table", gap=True, rows=tuple(rows), alignments=alignments))
