"""Fields. Most are followed by the text that they show, but some hold it in their code or in a form."""

import re

from outrider.chat.attachments.notation import mark, symbol_or_mark, tick_box
from outrider.chat.attachments.word.package import Element, W, add, find, is_on, reset, value

_SYMBOL = re.compile(r"\s*SYMBOL\s+(?:0x([0-9a-f]{1,6})|(\d{1,7}))", re.IGNORECASE)
_FONT = re.compile(r'\\f\s*(?:"([^"]*)"|(\w+))')
_BUTTON = re.compile(r"\s*(?:MACRO|GOTO)BUTTON\s+\S+\s(.*)", re.IGNORECASE | re.DOTALL)
_EQUATION = re.compile(r"\s*EQ\b", re.IGNORECASE)


def spell_out_simple_fields(root: Element) -> None:
    for each in root.iter(W + "fldSimple"):
        if not len(each):
            add(each, "r/t", _shown_by(each.get(W + "instr", "")))


def rewrite_fields(root: Element) -> None:
    codes: list[list[str] | None] = []  # of the fields that are open. None once the result has begun
    for each in list(root.iter(W + "fldChar", W + "instrText")):
        text, step = _form_value(each), each.get(W + "fldCharType")
        if step == "begin":
            codes.append([])
        elif codes and step == "separate":
            codes[-1] = None
        elif codes and step == "end":
            text = _shown_by("".join(codes.pop() or ()))
        elif codes and (code := codes[-1]) is not None:
            code.append(each.text or "")
        reset(each, "t").text = text


def _shown_by(code: str) -> str:
    if found := _SYMBOL.match(code):
        font = _FONT.search(code)
        number = int(found[1], 16) if found[1] else int(found[2])
        return symbol_or_mark(font[1] or font[2] if font else "", number)
    if found := _BUTTON.match(code):
        return found[1].strip()
    return mark("Equation") if _EQUATION.match(code) else ""


def _form_value(field: Element) -> str:
    if (box := find(field, "ffData/checkBox")) is not None:
        checked = find(box, "checked")
        return tick_box(is_on(find(box, "default") if checked is None else checked))
    if (choices := find(field, "ffData/ddList")) is not None:
        chosen = int(value(choices, "result", value(choices, "default", "0")))
        return "".join(each.get(W + "val") for each in choices.findall(W + "listEntry")[chosen : chosen + 1])
    return ""
