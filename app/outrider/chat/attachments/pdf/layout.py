"""Sets a page's glyphs in lines of plain text, with spaces that keep columns and indentation."""

from bisect import bisect
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from outrider.chat.attachments.notation import Script, StyledText, written
from outrider.chat.attachments.pdf.glyphs import Glyph
from outrider.chat.attachments.pdf.graphics import Box

# In units of the font's size:
_CELL_GAP = 0.8  # wider than a space between words
_ROW_SLACK = 0.45
_PARAGRAPH_STEP = 1.75
_STRIKE_HEIGHTS = 0.15, 0.5

_PROSE_LINES, _PROSE_LETTERS = 5, 25  # the least that a column of running text has, and each of its lines
_MOST_COLUMNS = 20
_WIDEST = 400  # characters, beyond which nothing is lined up
_MOST_STROKES = 50  # through one cell; more are hatching


class _Cell(NamedTuple):
    """Text on one line with no wide gap in it."""

    text: str
    left: float
    right: float
    baseline: float
    size: float


def laid_out(glyphs: list[Glyph], rules: list[Box], notes: list[tuple[Box, str]]) -> str:
    """`rules` may strike text out, and `notes` are set where their boxes are."""
    rules = sorted((each for each in rules if each.right - each.left > each.top - each.bottom), key=_height)
    cells = [_cell(part, rules) for line in _lines(glyphs) for part in _split_at_gaps(line)]
    sections = _sections(cells)
    size = median(each.size for each in glyphs) if glyphs else 10
    widths = [(each.right - each.left) / len(each.text) for each in cells for _ in each.text]
    _add_notes(sections, notes, size)
    pitch = max(median(widths or [size / 2]), 1)
    text = "\n\n".join(_set(_rows(each), pitch) for each in sections)
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")  # PDFium gives halves


def _height(rule: Box) -> float:
    return (rule.bottom + rule.top) / 2


def _lines(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    start = 0
    for index, (last, glyph) in enumerate(pairwise(glyphs), 1):
        step = abs(glyph.baseline - last.baseline)
        if step and step > min(0.6 * max(glyph.size, last.size), glyph.size, last.size):
            yield glyphs[start:index]
            start = index
    if glyphs:
        yield glyphs[start:]


def _split_at_gaps(line: list[Glyph]) -> list[list[Glyph]]:
    """Each part keeps the order of the file, which is not left to right in every script."""
    starts: list[float] = []
    reach = float("-inf")
    for glyph in sorted(line, key=lambda each: each.left):
        if glyph.left - reach > _CELL_GAP * glyph.size:
            starts.append(glyph.left)
        reach = max(reach, glyph.right)
    parts: list[list[Glyph]] = [[] for _ in starts]
    for glyph in line:
        parts[bisect(starts, glyph.left) - 1].append(glyph)
    return parts


def _cell(glyphs: list[Glyph], rules: list[Box]) -> _Cell:
    left, right = min(each.left for each in glyphs), max(each.right for each in glyphs)
    base = main = max(glyphs, key=lambda each: each.size)
    low, high = (bisect(rules, main.baseline + part * main.size, key=_height) for part in _STRIKE_HEIGHTS)
    strokes = [  # a line that runs on past the text belongs to a table or a chart
        each
        for each in rules[low : min(high, low + _MOST_STROKES)]
        if each.left > left - main.size and each.right < right + main.size
    ]
    spans: list[StyledText] = []
    for glyph in glyphs:
        if not (script := _script(glyph, base)):
            base = glyph
        middle = (glyph.left + glyph.right) / 2
        struck = bool(strokes) and any(each.left < middle < each.right for each in strokes)
        spans.append(StyledText(" " * (glyph.after_space and bool(spans)) + glyph.text, script, struck))
    if strokes and not any(each.struck and each.text[-1].isalnum() for each in spans):  # only a drawn dash
        spans = [each._replace(struck=False) for each in spans]
    return _Cell(written(spans), left, right, main.baseline, main.size)


def _script(glyph: Glyph, base: Glyph) -> Script:
    rise = (glyph.baseline - base.baseline) / base.size
    is_smaller = 0.4 < glyph.size / base.size < 0.9
    if glyph.is_scanned or abs(rise) < (0.08 if is_smaller else 0.25):
        return ""
    return "^" if rise > 0 else "_"


def _sections(cells: list[_Cell]) -> list[list[_Cell]]:
    """Columns of running text are read one after the other. Those of a table stay side by side."""
    sections: list[list[_Cell]] = [[]]
    for index, cell in enumerate(cells):
        if index and cell.baseline - cells[index - 1].baseline > (_PROSE_LINES - 1) * cell.size:
            before = cells[max(0, index - 4 * _PROSE_LINES) : index]
            beside = [each for each in before if each.right < cell.left and each.baseline < cell.baseline + 1]
            if _is_prose(beside) and _is_prose(cells[index : index + 4 * _PROSE_LINES]):
                sections.append([])
        sections[-1].append(cell)
    return sections


def _is_prose(cells: list[_Cell]) -> bool:
    """Whether most of them are long lines, each close under the last."""
    steps = (
        above.right - above.left > _PROSE_LETTERS * above.size / 2
        and 0 < above.baseline - below.baseline < _PARAGRAPH_STEP * above.size
        for above, below in pairwise(cells)
    )
    return sum(steps) >= _PROSE_LINES - 1


def _add_notes(sections: list[list[_Cell]], notes: list[tuple[Box, str]], size: float) -> None:
    """Each goes into the last column of prose that begins above it and not to its right."""
    corners = [
        (min(each.left for each in cells), max(each.baseline for each in cells))
        for cells in sections[1:_MOST_COLUMNS]
    ]
    for box, text in notes:
        inside = (
            n for n, (left, top) in enumerate(corners, 1) if box.left > left - size and box.bottom < top
        )
        first = max(_height(box) - 0.3 * size, box.top - 1.5 * size)  # a tall box is filled from its top
        sections[max(inside, default=0)] += (
            _Cell(line, box.left, box.right, first - n * size, size)
            for n, line in enumerate(text.splitlines())
        )


def _rows(cells: list[_Cell]) -> list[list[_Cell]]:
    rows: list[list[_Cell]] = []
    for cell in sorted(cells, key=lambda each: -each.baseline):
        if not rows or rows[-1][0].baseline - cell.baseline > _ROW_SLACK * min(cell.size, rows[-1][0].size):
            rows.append([])
        rows[-1].append(cell)
    return rows


def _set(rows: list[list[_Cell]], pitch: float) -> str:
    """Cells that start at one place on the page start in one column, however long the text before them."""
    lines: list[list[str]] = [[] for _ in rows]
    lengths = [0] * len(rows)
    placed = sorted((cell.left, number, cell.text) for number, row in enumerate(rows) for cell in row)
    column = 0
    for offset, group in groupby(placed, lambda each: round(each[0] - placed[0][0])):
        cells = list(group)
        needed = max(lengths[number] and lengths[number] + 2 for _, number, _ in cells)
        column = min(max(column, round(offset / pitch), needed), _WIDEST)
        for _, number, text in cells:
            lines[number].append(" " * max(column - lengths[number], 2 * bool(lengths[number])) + text)
            lengths[number] += len(lines[number][-1])
    for line, (above, below) in zip(lines, pairwise(rows), strict=False):
        if above[0].baseline - below[0].baseline > _PARAGRAPH_STEP * below[0].size:
            line.append("\n")
    return "\n".join(map("".join, lines))
