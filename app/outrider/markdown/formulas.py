"""Finding LaTeX in prose, and telling it from prices and shell variables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ENVIRONMENT = r"\{(?:equation|align|gather)\*?\}"
_INSIDE = r"(?:[^\\`$]|\\[^`])"
# Each body stops at the next opener of its kind, so that a text full of openers is searched in linear time.
_FORMULA = re.compile(
    rf"\$\$(?P<dollars>{_INSIDE}+)\$\$(?!\$)"
    r"|\\\[(?P<brackets>(?:[^\\`]|\\[^\[\]`])+)\\\]"
    r"|\\\((?P<parentheses>(?:[^\\`]|\\[^()`])+)\\\)"
    rf"|(?P<environment>\\begin{_ENVIRONMENT}(?:(?!\\begin{_ENVIRONMENT})[^`])+?\\end{_ENVIRONMENT})"
    rf"|(?<![A-Za-z0-9])\$(?P<dollar>{_INSIDE}+)\$(?=(?:th|s)\b|[^A-Za-z0-9_({{]|\Z)"
)
_START = re.compile(r"\$+|\\.")
_DELIMITER = re.compile(rf"`[^`]*`|\$\$+|\\(?:begin|end){_ENVIRONMENT}|\\.")
_COMMAND = re.compile(r"\\(?:text\w*|math\w+|operatorname|begin|end) ?\{[^{}]*\}|\\[A-Za-z]+")
_NOTATION = re.compile(r"[\\^_=]")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?![^\s,.:;!?])|[\u0590-\u1cff\u3000-\ud7ff\uff00-\uffef]")


class Formula(NamedTuple):
    end: int
    latex: str
    display: bool


def formula_at(text: str, start: int, stop: int | None = None) -> Formula | None:
    found = _FORMULA.match(text, start, len(text) if stop is None else stop)
    if not found:
        return None
    kind = found.lastgroup or ""
    latex = found[kind]
    if kind == "dollar":
        is_maths = _is_inline_maths(latex, after_number=text[max(0, start - 2) : start].strip().isdigit())
    elif kind == "dollars":
        is_maths = bool(_NOTATION.search(latex)) or not (has_words(latex) or " | " in latex)
    elif kind == "brackets":  # "\[1\]" is an escaped citation
        is_maths = not re.fullmatch(r"\w[\w ,]*", latex)
    else:
        is_maths = True
    if not is_maths or not re.search(r"[\w\\+=<>-]", latex):
        return None
    return Formula(found.end(), latex.strip(), kind not in ("dollar", "parentheses"))


def formulas(text: str) -> Iterator[Formula]:
    position = 0
    while start := _START.search(text, position):
        formula = formula_at(text, start.start())
        position = formula.end if formula else start.end()
        if formula:
            yield formula


def open_delimiter(line: str, opened: str) -> str:
    """The delimiter that is waiting for its closer after this line, given the one that was before it."""
    closers = {"$$": "$$", r"\[": r"\]", r"\(": r"\)"}
    for found in _DELIMITER.findall(line):
        if not opened:
            opened = found if found in closers or found.startswith(r"\begin") else ""
        elif found == closers.get(opened, opened.replace("begin", "end")):
            opened = ""
    return opened


def has_words(latex: str) -> bool:
    return _WORD.search(_COMMAND.sub("0", latex)) is not None


def _is_inline_maths(latex: str, after_number: bool) -> bool:
    padded = latex[0].isspace()
    if padded != latex[-1].isspace() or (padded and after_number):
        return False
    latex = latex.strip()
    if re.match(r"(?:\d[\d.,]*|[A-Z_]{2,}) [a-z]{3,} ", latex) or re.search(r"[^^\\][*+]$", latex):
        return False  # a price, a variable or a pattern, however the sentence goes on
    if re.search(r"[\\^]", latex):
        return True
    if "\n" in latex or sum(map(latex.count, "([{")) != sum(map(latex.count, ")]}")):
        return False
    if re.search(r"\w.*[-+*/,.:;=~–—\"]$|\*\*", latex):  # the next price or variable follows
        return False
    if latex[:1].isdigit():
        return not has_words(latex) and " | " not in latex
    return bool(_NOTATION.search(latex)) or not (has_words(latex) and (padded or " " in latex))
