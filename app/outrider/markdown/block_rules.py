"""Markdown's blocks as models write them: formulas over several lines, ragged tables, fences in fences."""

import re
from itertools import zip_longest

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock

from outrider.markdown.formulas import formula_at, has_words, open_delimiter

MARKDOWN_NAMES = ("markdown", "md", "mdx", "gfm")
_DEEPEST = 24  # the parser's levels, of which a list takes two; deeper markers stay text
_DEEPEST_FENCE = 3
_MOST_COLUMNS = 32  # the last one takes the rest of its row
_FENCE = re.compile(r"(`{3,80}(?=[^`]*$)|~{3,80}(?!~))(.*)")
_UNDERLINE = re.compile(r"={3,200}|-{3,200}")
_DIVIDER = re.compile(r"(?!- )\|? *:?-+:? *(?:\| *:?-+:? *)*\|?")
_IN_ROW = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)|`+|\\.|\$\$?|\|")


def install(parser: MarkdownIt) -> None:
    rules = parser.block.ruler
    everything = ["paragraph", "blockquote", "list"]
    rules.before("table", "item_indent", _note_item_indent)
    rules.at("table", _table, {"alt": ["paragraph"]})
    rules.at("fence", _fence, {"alt": everything})
    rules.at("blockquote", _quote, {"alt": everything})
    rules.at("hr", _rule, {"alt": everything})
    rules.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    rules.at("paragraph", _paragraph)
    rules.disable("lheading")


def _text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def _interrupts(state: StateBlock, kind: str, line: int, end: int) -> bool:
    return any(rule(state, line, end, True) for rule in state.md.block.ruler.getRules(kind))


def _note_item_indent(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if state.tokens and state.tokens[-1].type == "list_item_open":
        state.tokens[-1].meta["indent"] = state.blkIndent
    return False


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return (silent or state.level < _DEEPEST) and rules_block.list_block(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if re.match(r">>>|>+[=\d.$:<_-]", _text(state, start)):  # a prompt, a comparison or a face
        return False
    return (silent or state.level < _DEEPEST // 2) and rules_block.blockquote(state, start, end, silent)


def _rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    text = _text(state, start)
    drawing = silent and state.parentType == "paragraph" and text.startswith(("****", "____"))
    return len(text) <= 200 and not drawing and rules_block.hr(state, start, end, silent)


def _paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Also a heading of one underlined line. While a formula is open, its lines start no other block."""
    parent, state.parentType = state.parentType, "paragraph"
    line, opened, opening, underline = start, "", start, ""
    while True:
        was_open, opened = opened, open_delimiter(_text(state, line), opened)
        opening = opening if was_open else line
        line += 1
        if opened and (following := _formula_goes_on(state, opened, opening, line, end)):
            line = following
            continue
        if line >= state.lineMax or state.isEmpty(line):
            break
        depth = state.sCount[line] - state.blkIndent
        if line == start + 1 and 0 <= depth <= 3 and _UNDERLINE.fullmatch(_text(state, line)):
            underline = _text(state, line)
            break
        if depth <= 3 and state.sCount[line] >= 0 and _interrupts(state, "paragraph", line, state.lineMax):
            break
    state.line, state.parentType = line + bool(underline), parent
    kind, tag = ("heading", "h1" if "=" in underline else "h2") if underline else ("paragraph", "p")
    state.push(f"{kind}_open", tag, 1).map = [start, state.line]
    _push_inline(state, state.getLines(start, line, state.blkIndent, False))
    state.push(f"{kind}_close", tag, -1)
    return True


def _formula_goes_on(state: StateBlock, opened: str, opening: int, line: int, end: int) -> int | None:
    following = state.skipEmptyLines(line)
    if following >= end or state.sCount[following] < min(state.blkIndent, state.sCount[opening]):
        return None
    text = _text(state, following)
    surely = following == line and _text(state, opening).startswith(opened)
    if _FENCE.match(text) or (not surely and (has_words(text) or text.startswith(("#", "**")))):
        return None
    return following


def _push_inline(state: StateBlock, content: str) -> None:
    token = state.push("inline", "", 0)
    token.content, token.children = content.strip(" \t\n"), []


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    found = None if state.is_code_block(start) else _FENCE.match(_text(state, start))
    if not found or silent:
        return bool(found)
    markup, info = found[1], found[2].strip()
    nests = info.lower().partition(" ")[0] in MARKDOWN_NAMES
    # Before each line: how many inner fences are open, and whether a colon announces a bare one.
    states, closed = [(0, False)], False
    line = start + 1
    while line < end and (state.isEmpty(line) or state.sCount[line] >= state.blkIndent):
        text, (depth, announced) = _text(state, line), states[-1]
        if text.startswith(markup) and (inner := _FENCE.match(text)) and not state.is_code_block(line):
            if nests and (inner[2] or (not depth and announced)):
                depth = min(depth + 1, _DEEPEST_FENCE)
            elif not inner[2]:
                if closed := not depth:
                    break
                depth -= 1
        states.append((depth, nests and text.endswith((":", ":**")) if text else announced))
        line += 1
    state.line = line + closed
    token = state.push("fence", "code", 0)
    token.info, token.markup, token.map = info, markup, [start, state.line]
    token.content = state.getLines(start + 1, line, state.sCount[start], True)
    token.meta = {"indent": max(0, state.sCount[start] - state.blkIndent), "states": states}
    return True


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """As wide as its widest row. Its cells follow as inline tokens, row by row."""

    def is_row(line: int) -> bool:
        inside = line < end and state.sCount[line] >= state.blkIndent and not state.is_code_block(line)
        return inside and "|" in _text(state, line)

    if not is_row(start + 1) or not _DIVIDER.fullmatch(divider := _text(state, start + 1)):
        return False
    header = _text(state, start)
    rows, marks = [_cells(header)], _cells(divider)
    if "|" not in header or state.is_code_block(start) or (len(rows[0]) != len(marks) and header[0] != "|"):
        return False
    if silent:
        return True
    line = start + 2
    while is_row(line) and not _interrupts(state, "blockquote", line, end):
        rows.append(_cells(_text(state, line)))
        line += 1
    width = max(map(len, rows))
    alignments = [
        ("center" if mark.startswith(":") else "right") if mark.endswith(":") else ""
        for mark, _ in zip_longest(marks[:width], " " * width, fillvalue="")
    ]
    token = state.push("table_open", "table", 1)
    token.map = [start, line]
    token.meta = {"head": (header, divider), "widths": list(map(len, rows)), "alignments": alignments}
    for row in rows:
        for cell in row:
            _push_inline(state, cell)
    state.push("table_close", "table", -1)
    state.line = line
    return True


def _cells(row: str) -> list[str]:
    """A pipe in code or in a formula belongs to its cell."""
    cells, position = [""], int(row.startswith("|"))
    while found := _IN_ROW.search(row, position):
        cells[-1] += row[position : found.start()]
        formula = formula_at(row, found.start())
        position = formula.end if formula else found.end()
        if formula:
            cells[-1] += row[found.start() : position]
        elif found[0] == "|" and position == len(row):
            break
        elif found[0] == "|" and len(cells) < _MOST_COLUMNS:
            cells.append("")
        else:
            cells[-1] += found[0].replace("\\|", "|")
    cells[-1] += row[position:]
    return [cell.strip() for cell in cells]
