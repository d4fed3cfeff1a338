"""Pictures, equations and the rarer things in a Word file, as text or as a mark in their place."""

from collections.abc import Iterator

from lxml import etree

from outrider.chat.attachments.notation import mark, symbol_or_mark
from outrider.chat.attachments.word.package import Element, W, add, find, reset

_GRAPHICS = {
    "chart": "Chart",
    "relIds": "Diagram",
    "OLEObject": "Object",
    "blip": "Picture",
    "imagedata": "Picture",
}


def rewrite_objects(root: Element) -> None:
    for each in reversed(list(root.iter(W + "drawing", W + "pict", W + "object"))):  # the innermost first
        _rewrite_graphic(each)
    for each in list(root.iter("{*}oMathPara")):
        each.tag = W + "smartTag"
    for each in list(root.iter("{*}oMath")):
        is_flat = all(child.tag.endswith("}r") for child in each) and each.find(f".//{W}vanish") is None
        text = "".join(each.itertext("{*}t")) if is_flat else ""
        add(reset(each, "r"), "t", mark("Equation", text))
    for each in list(root.iter(W + "altChunk")):
        add(reset(each, "p"), "r/t", mark("Embedded document"))
    for each in list(root.iter(W + "ruby")):
        base, reading = ("".join(find(each, tag).itertext(W + "t")) for tag in ("rubyBase", "rt"))
        reset(each, "t").text = f"{base}({reading})"
    for each in list(root.iter(W + "sym")):
        character = symbol_or_mark(each.get(W + "font"), int(each.get(W + "char", "F000"), 16))
        reset(each, "t").text = character
    for each in list(root.iter(W + "cr", W + "ptab")):
        reset(each, "br" if each.tag == W + "cr" else "tab")
    for each in list(root.iter(W + "gridBefore")):  # a row that starts further right
        if columns := int(each.get(W + "val")):
            add(cell := etree.Element(W + "tc"), "tcPr/gridSpan", val=str(columns))
            each.getparent().addnext(cell)


def _rewrite_graphic(graphic: Element) -> None:
    """Into a mark, followed by the paragraphs of its text boxes."""
    boxes = list(_text_boxes(graphic))
    for box in boxes:
        box.getparent().remove(box)
    kinds = (kind for tag, kind in _GRAPHICS.items() if graphic.find(f".//{{*}}{tag}") is not None)
    kind = next(kinds, "Text box" if boxes else "Drawing")
    if graphic.xpath(".//@ProgID[starts-with(., 'Equation')]"):
        kind = "Equation"
    description = graphic.xpath("string(.//@descr | .//@alt | .//@string)")
    reset(graphic, "pict").extend(boxes)
    (label := etree.Element(W + "t")).text = mark(kind, description)
    graphic.addprevious(label)


def _text_boxes(element: Element) -> Iterator[Element]:
    for child in element:
        yield from [child] if child.tag == W + "txbxContent" else _text_boxes(child)
