"""Gives each run the look that its styles give it, and empties those that cannot be seen."""

from collections.abc import Callable, Iterator

from outrider.chat.attachments.notation import SYMBOL_FONTS, symbol
from outrider.chat.attachments.word.package import Element, W, add, find, is_on
from outrider.chat.attachments.word.styles import Properties, Styles

_WHITE = "FFFFFF"
_RAISED, _LOWERED, _LONGEST_SCRIPT = 4, -2, 8  # half points and characters of shifted text that is a script


def rewrite_runs(root: Element, styles: Styles, check: Callable[[], object], on_white_paper: bool) -> None:
    for paragraph in list(root.iter(W + "p")):
        check()
        inherited = styles.of_paragraph(paragraph)
        on_white = on_white_paper and next(paragraph.iterancestors(W + "tc"), None) is None
        paper = _fill(inherited) or _WHITE * on_white
        for run in list(_runs(paragraph)):
            look = styles.of_run(find(run, "rPr"), inherited)
            _rewrite_run(run, look, is_on(look.get("vanish")) or _blends(look, paper))


def _runs(element: Element) -> Iterator[Element]:
    """Not those in its text boxes, whose paragraphs have styles of their own."""
    for child in element:
        yield from [child] if child.tag == W + "r" else _runs(child)


def _blends(look: Properties, paper: str) -> bool:
    """Whether letters have the colour of what is behind them. Automatic ones turn white on dark shading."""
    colour, marker = _setting(look, "color"), _setting(look, "highlight")
    if marker not in ("", "NONE"):
        return marker == "BLACK" and colour in ("", "AUTO", "000000")
    return bool(colour) and colour == (_fill(look) or paper)


def _fill(look: Properties) -> str:
    """Empty where it lets the paper show."""
    if _setting(look, "shd") not in ("", "CLEAR", "NIL"):
        return "pattern"
    return _setting(look, "shd", "fill").removeprefix("AUTO")


def _setting(look: Properties, tag: str, attribute: str = "val") -> str:
    return str(look[tag].get(W + attribute, "")).upper() if tag in look else ""


def _rewrite_run(run: Element, look: Properties, is_hidden: bool) -> None:
    run.attrib.clear()
    if is_hidden:
        run.clear()
        return
    if (old := find(run, "rPr")) is not None:
        run.remove(old)
    script, is_struck = _script(run, look), is_on(look.get("strike")) or is_on(look.get("dstrike"))
    if script or is_struck:
        add(formatting := add(run, "rPr"), "vertAlign", val=script)
        add(formatting, "strike", val=str(int(is_struck)))
    if "rFonts" in look and (font := look["rFonts"].get(W + "ascii")) in SYMBOL_FONTS:
        for each in run.iterfind(W + "t"):
            each.text = "".join(symbol(font, character) for character in each.text or "")


def _script(run: Element, look: Properties) -> str:
    script = look["vertAlign"].get(W + "val", "") if "vertAlign" in look else ""
    shift = look["position"].get(W + "val", "") if "position" in look else ""
    is_shifted = shift.lstrip("-").isdecimal() and not _LOWERED < int(shift) < _RAISED
    if is_shifted and not script and 0 < len(run.findtext(W + "t", "")) <= _LONGEST_SCRIPT:
        return "subscript" if shift.startswith("-") else "superscript"
    return str(script)
