"""The numbers that Word shows before list items and clauses. The file holds only the rules for them."""

import re
from typing import NamedTuple

from outrider.chat.attachments.word.package import Element, W, find, is_on, value
from outrider.chat.attachments.word.styles import Properties, Styles

_LEVELS = 9
_LONGEST_PATTERN = 100
_ROMAN = [  # each digit's spelling, from the thousands down
    ("", a, a * 2, a * 3, a + b, b, b + a, b + a * 2, b + a * 3, a + c)
    for a, b, c in ("M??", "CDM", "XLC", "IVX")
]


class _Level(NamedTuple):
    pattern: str = ""  # such as "%1.%2"
    format: str = "decimal"
    start: int = 1
    restarts_after: int = _LEVELS  # items of this many levels from the top
    is_legal: bool = False  # all its numbers are in digits
    style: str = ""


def _levels(holder: Element) -> dict[int, _Level]:
    return {
        int(each.get(W + "ilvl", 0)): _Level(
            value(each, "lvlText")[:_LONGEST_PATTERN],
            value(each, "numFmt", "decimal"),
            int(value(each, "start", "0")),
            int(value(each, "lvlRestart", str(_LEVELS))),
            is_on(find(each, "isLgl")),
            value(each, "pStyle"),
        )
        for each in holder.iter(W + "lvl")
    }


def _spelled(number: int, form: str) -> str:
    """In digits, unless it is one of the Latin forms."""
    if form.endswith("Roman") and 0 < number < 4000:
        text = "".join(names[int(digit)] for names, digit in zip(_ROMAN, f"{number:04}", strict=True))
    elif form.endswith("Letter") and 0 < number <= 780:
        text = chr(ord("A") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = {"none": "", "bullet": "", "decimalZero": f"{number:02}"}.get(form, str(number))
    return text.lower() if form.startswith("lower") else text


class Numbering:
    def __init__(self, root: Element, styles: Styles) -> None:
        definitions = {each.get(W + "abstractNumId"): each for each in root.iterfind(W + "abstractNum")}
        levels = {key: _levels(each) for key, each in definitions.items()}
        links = {key: value(each, "numStyleLink") for key, each in definitions.items()}
        lists = {each.get(W + "numId"): each for each in root.iterfind(W + "num")}
        self._lists: dict[str, tuple[str, list[_Level]]] = {}  # with the definition whose count they share
        self._restarts: dict[tuple[str, int], int] = {}  # by list and level, until they are first used
        self._counts: dict[str, dict[int, int]] = {}
        for key, each in lists.items():
            shared = value(each, "abstractNumId")
            if (linked := styles.named(links.get(shared, "")).get("numId")) is not None:
                shared = value(lists.get(linked.get(W + "val")), "abstractNumId")
            inherited, own = levels.get(shared, {}), _levels(each)
            self._lists[key] = shared, [own.get(n) or inherited.get(n, _Level()) for n in range(_LEVELS)]
            for override in each.iterfind(W + "lvlOverride"):
                if start := value(override, "startOverride"):
                    self._restarts[key, int(override.get(W + "ilvl", 0))] = int(start)

    def next_label(self, paragraph: Properties, style: str) -> str:
        """Such as "  2.1 ", or "" for a paragraph that is in no list."""
        key = paragraph["numId"].get(W + "val") if "numId" in paragraph else None
        if key not in self._lists:
            return ""
        shared, levels = self._lists[key]
        if "ilvl" in paragraph:
            depth = min(max(int(paragraph["ilvl"].get(W + "val", 0)), 0), _LEVELS - 1)
        else:
            depth = next((n for n, each in enumerate(levels) if style and each.style == style), 0)
        level, counts = levels[depth], self._counts.setdefault(shared, {})
        for above in range(depth):
            counts.setdefault(above, levels[above].start)
        counts[depth] = self._restarts.pop((key, depth), counts.get(depth, level.start - 1) + 1)
        for below in range(depth + 1, _LEVELS):
            if depth < levels[below].restarts_after:
                counts.pop(below, None)

        def number(match: re.Match[str]) -> str:
            n = int(match[1]) - 1
            return _spelled(counts.get(n, levels[n].start), "decimal" if level.is_legal else levels[n].format)

        label = "-" if level.format == "bullet" else re.sub(r"%([1-9])", number, level.pattern)
        return label and f"{'  ' * depth}{label} "
