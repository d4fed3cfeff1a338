"""Rewrites what mammoth would drop or misread as the plain runs that it reads well."""

import io
from collections.abc import Callable

from lxml import etree

from outrider.chat.attachments.notation import mark
from outrider.chat.attachments.word.fields import rewrite_fields, spell_out_simple_fields
from outrider.chat.attachments.word.numbering import Numbering
from outrider.chat.attachments.word.objects import rewrite_objects
from outrider.chat.attachments.word.package import Element, Package, W, add, find, is_on, packed, value
from outrider.chat.attachments.word.runs import rewrite_runs
from outrider.chat.attachments.word.styles import Styles
from outrider.errors import InputError

MAX_CELLS = 1_000_000

_GROUNDS = ("{*}anchor", W + "pict", W + "background")  # may lie behind any text, so that white letters show
_WRAPPERS = ("hyperlink", "fldSimple", "dir", "bdo")
# Formatting that says nothing in plain text goes too, because mammoth's parser is slow.
_UNUSED = ("bookmarkStart", "bookmarkEnd", "proofErr", "sectPr", "tblPr", "tblGrid", "tcW", "tcBorders")


def with_gaps_filled(data: bytes, name: str, check: Callable[[], object]) -> io.BytesIO:
    package = Package(data, name)
    parts = {kind: package.part(kind) for kind in ("footnotes", "endnotes", "comments")}
    parts["document"], definitions = package.document, package.part("styles")
    styles = Styles(definitions)
    numbering = Numbering(package.part("numbering"), styles)
    _append_margins(package)
    spans = (each for root in parts.values() for each in root.iter(W + "gridSpan", W + "gridBefore"))
    if sum(abs(int(each.get(W + "val"))) for each in spans) > MAX_CELLS:
        raise InputError(f"{name} is too large: its merged cells can cover up to {MAX_CELLS:,} places.")
    on_white_paper = all(next(root.iter(*_GROUNDS), None) is None for root in parts.values())
    for root in parts.values():
        spell_out_simple_fields(root)
        _drop_unseen(root)
        rewrite_runs(root, styles, check, on_white_paper)
        rewrite_fields(root)
        rewrite_objects(root)
        for paragraph in list(root.iter(W + "p")):
            check()
            _rewrite_paragraph(paragraph, styles, numbering)
    etree.strip_elements(definitions, W + "latentStyles", W + "rPr", W + "pPr", W + "tblStylePr")
    return packed(parts | {"styles": definitions})


def _append_margins(package: Package) -> None:
    """Each header and footer that some page shows, once, after the text."""
    body, seen = find(package.document, "body"), set()
    shows = {"default": True, "even": is_on(find(package.part("settings"), "evenAndOddHeaders"))}
    shows["first"] = any(map(is_on, body.iter(W + "titlePg")))
    add(body, "p")
    references = body.iter(W + "headerReference", W + "footerReference")
    keys = [
        each.xpath("string(@*[local-name()='id'])") for each in references if shows.get(each.get(W + "type"))
    ]
    for kind, path in dict.fromkeys(package.links[key] for key in keys):
        part = package.read(path)
        text = "".join([*part.itertext(), *part.xpath(".//@string")]).strip()
        if text and text not in seen:
            seen.add(text)
            add(body, "p/r/t", mark(kind.title()))
            body.extend(part)


def _drop_unseen(root: Element) -> None:
    for each in list(root.iter("{*}AlternateContent")):  # one thing, written for several versions of Word
        fallback = each.find("{*}Fallback")
        each[:] = each[:1] if fallback is None or not len(fallback) else [fallback]
    etree.strip_tags(root, "{*}AlternateContent", "{*}Choice", "{*}Fallback", *(W + tag for tag in _WRAPPERS))
    for each in list(root.iter(W + "del", W + "moveFrom", W + "cellDel")):
        parent = each.getparent()
        if parent.tag in (W + "trPr", W + "tcPr"):
            parent.getparent().tag = W + "gone"
        elif parent.tag != W + "rPr":
            each.tag = W + "gone"
    etree.strip_elements(root, W + "gone", *(W + tag for tag in _UNUSED))


def _rewrite_paragraph(paragraph: Element, styles: Styles, numbering: Numbering) -> None:
    style, is_shown = value(paragraph, "pPr/pStyle"), styles.shows_mark(paragraph)
    counts = is_shown or styles.runs_in(paragraph)
    label = numbering.next_label(styles.of_paragraph(paragraph), style) if counts else ""
    paragraph.attrib.clear()
    if (old := find(paragraph, "pPr")) is not None:
        paragraph.remove(old)
    if not is_shown and getattr(paragraph.getnext(), "tag", "") == W + "p":
        add(paragraph, "pPr/rPr/del")  # mammoth joins it to the next
    elif style:
        add(paragraph, "pPr/pStyle", val=style)
    if label:
        paragraph.insert(0, add(paragraph, "r/t", label).getparent())
