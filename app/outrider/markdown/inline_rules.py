"""Markdown inside a line, where CommonMark would take a model's text for markup or miss its markup."""

import html
import re

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline.state_inline import Delimiter, StateInline

from outrider.markdown.formulas import formula_at

_RUN = re.compile(r"\*+|_+")
_OPERAND = re.compile(r"[A-Za-z0-9Α-ω²³)\]}]")
_WEB_LINK = re.compile(r"\[(?![\s\]])(?:[^\[\]]|\[[^\[\]]*\])+\]\(https?://[^\s)]+\)", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_SPACE_ENTITY = re.compile(r"&(?:nb|en|em)sp;(?=[\w&*])|(?<=[\w;])&(?:nb|en|em)sp;")
_PATH_OR_PATTERN = re.compile(r"(?:\\[\w.\\]\S*|\b[A-Za-z]:|¯)$")
# Unpacked arguments, a pointer in a call, a masked number.
_NOT_AN_OPENER = re.compile(r"\*args\b(?!\*)|\*\*kwargs\b(?!\*)|(?<=\w\()\*(?!\*)|\*\*\*-")
_LOOK_BACK = 48


def install(parser: MarkdownIt) -> None:
    rules = parser.inline.ruler
    rules.before("escape", "formula", _formula)
    rules.at("escape", _escape)
    rules.at("emphasis", _emphasis)
    rules.at("link", _link)
    rules.at("entity", _space_entity)
    rules.push("line_break", _line_break)


def _take(state: StateInline, silent: bool, kind: str, end: int, content: str | None = None) -> bool:
    if not silent:
        token = state.push(kind, "", 0)
        token.markup = state.src[state.pos : end]
        token.content = token.markup if content is None else content
    state.pos = end
    return True


def _formula(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    if formula := formula_at(state.src, state.pos, state.posMax):
        return _take(state, silent, "display" if formula.display else "math", formula.end)
    return state.src.startswith("$$", state.pos, state.posMax) and _take(state, silent, "text", state.pos + 2)


def _escape(state: StateInline, silent: bool) -> bool:
    """A backslash goes only where it keeps a character from being markup, and not in a path or a pattern."""
    source, at = state.src, state.pos
    if source[at] != "\\" or at + 1 >= state.posMax or source[at + 1] == "\n":
        return False
    before = source[max(0, at - _LOOK_BACK) : at]
    line = before.rpartition("\n")[2]
    markup = "*_`$#" + (".)" if line.isdigit() else "" if line else "-+>")
    if source[at + 1] in markup and not _PATH_OR_PATTERN.search(line.replace("\\_", "")):
        return _take(state, silent, "text_special", at + 2, source[at + 1])
    return _take(state, silent, "text", at + 2)


def _emphasis(state: StateInline, silent: bool) -> bool:
    if silent or not (found := _RUN.match(state.src, state.pos, state.posMax)):
        return False
    run, (start, end) = found[0], found.span()
    before = " " + state.src[max(0, start - _LOOK_BACK) : start]
    after = state.src[end : end + _LOOK_BACK] + " "
    sides = _underscores if run[0] == "_" else _one_asterisk if run == "*" else _asterisks
    opens, closes = sides(run, before, after)
    opens &= not after[0].isspace() and not _NOT_AN_OPENER.match(state.src, start)
    closes &= not before[-1].isspace() and before[-1] not in "^/([{=-_"
    if len(run) > 3 or not (opens or closes):
        return _take(state, silent, "text", end)
    for character in run:
        state.push("text", "", 0).content = character
        state.delimiters.append(Delimiter(ord(character), len(run), len(state.tokens) - 1, -1, opens, closes))
    state.pos = end
    return True


def _one_asterisk(run: str, before: str, after: str) -> tuple[bool, bool]:
    """Beside an operand it is a product, a pointer or a wildcard."""
    last, following = before[-1], after[0]
    opens = not (last.isalnum() or last in ")]}^/.=_'" or following in ".,;:/)]}=*") or after[:3] == "..."
    return opens, not (following.isalnum() or following in "(_" or re.match(r"[.-]\d|\.[a-z]", after))


def _asterisks(run: str, before: str, after: str) -> tuple[bool, bool]:
    """Between operands they are a power. Scripts without spaces put bold right beside letters."""
    last, following = before[-1], after[0]
    opens = not (_OPERAND.match(last) and (following.isascii() or _OPERAND.match(following)))
    opens &= last != "^" and following not in ",;:)]}" and last + following not in ("//", "--")
    power = _OPERAND.match(last) and _OPERAND.match(following) and following not in ")]}"
    argument = last in ",;" and _OPERAND.match(following)
    initial = following.isalpha() and re.search(r"(?<!\w)\*\*[A-Za-z]+$", before)  # **H**ypertext
    return opens, bool(initial or not (power or argument))


def _underscores(run: str, before: str, after: str) -> tuple[bool, bool]:
    """Inside or around a name they are part of it."""
    opens = (before[-1].isspace() or before[-1] in '(["*') and (after[0].isalnum() or after[0] in '*"')
    name = re.match(r"[^\W_]+_\w", after) if run == "_" else re.match(r"\w+__", after)
    ends_name = re.search(r"\w_[^\W_]+$" if run == "_" else r"__\w+$", before)
    return opens and not name, not (after[0].isalnum() or after[0] == "{" or ends_name)


def _link(state: StateInline, silent: bool) -> bool:
    """Any other target, or a title, would be hidden with no way to see it: `table[i](x)` is no link."""
    return bool(_WEB_LINK.match(state.src, state.pos, state.posMax)) and rules_inline.link(state, silent)


def _space_entity(state: StateInline, silent: bool) -> bool:
    found = _SPACE_ENTITY.match(state.src, state.pos, state.posMax)
    return found is not None and _take(state, silent, "text_special", found.end(), html.unescape(found[0]))


def _line_break(state: StateInline, silent: bool) -> bool:
    found = _LINE_BREAK.match(state.src, state.pos, state.posMax)
    return found is not None and _take(state, silent, "br", found.end())
