"""What runs and paragraphs inherit from their styles, which mammoth does not look up."""

from outrider.chat.attachments.word.package import Element, W, find, is_on, value

Properties = dict[str, Element]  # by tag, without the namespace

_USED = {
    W + tag: tag
    for tag in (
        "vanish",
        "specVanish",
        "strike",
        "dstrike",
        "vertAlign",
        "position",
        "rFonts",
        "numId",
        "ilvl",
        "color",
        "shd",
        "highlight",
    )
}
_DEEPEST = 50  # styles may be based on each other in a circle


def _own(*holders: Element) -> Properties:
    children = (child for holder in holders if holder is not None for child in holder)
    return {
        _USED[child.tag]: child
        for child in children
        if child.tag in _USED and (child.tag != W + "rFonts" or _sets_latin_font(child))
    }


def _sets_latin_font(fonts: Element) -> bool:
    return bool(fonts.get(W + "ascii") or fonts.get(W + "asciiTheme"))


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {each.get(W + "styleId"): each for each in root.iter(W + "style")}
        self._inherited: dict[str, Properties] = {}

    def of_paragraph(self, paragraph: Element) -> Properties:
        return self.named(value(paragraph, "pPr/pStyle")) | _own(
            find(paragraph, "pPr"), find(paragraph, "pPr/numPr")
        )

    def of_run(self, formatting: Element, paragraph: Properties) -> Properties:
        """`formatting` is the w:rPr, if there is one."""
        if formatting is None:
            return paragraph
        return paragraph | self.named(value(formatting, "rStyle")) | _own(formatting)

    def shows_mark(self, paragraph: Element) -> bool:
        """A paragraph whose end is hidden or deleted has no line, and no number, of its own."""
        formatting = find(paragraph, "pPr/rPr")
        is_hidden = is_on(self.of_run(formatting, self.of_paragraph(paragraph)).get("vanish"))
        return not is_hidden and all(find(formatting, tag) is None for tag in ("del", "moveFrom"))

    def runs_in(self, paragraph: Element) -> bool:
        """A heading with a style separator shares its line with the next paragraph, but keeps its number."""
        return is_on(self.of_run(find(paragraph, "pPr/rPr"), {}).get("specVanish"))

    def named(self, key: str) -> Properties:
        if key not in self._inherited:
            found: Properties = {}
            style = self._styles.get(key)
            for _ in range(_DEEPEST):
                if style is None:
                    break
                found = _own(*(find(style, path) for path in ("pPr", "pPr/numPr", "rPr"))) | found
                style = self._styles.get(value(style, "basedOn"))
            self._inherited[key] = found
        return self._inherited[key]
