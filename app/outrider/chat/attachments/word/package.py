"""The XML parts of a Word file, within limits. Pictures are never unpacked."""

import io
import posixpath
import zipfile
from typing import Any, TypeAlias

from lxml import etree

from outrider.errors import InputError

MAX_XML_BYTES = 32 * 2**20
MAX_ELEMENTS = 1_000_000

Element: TypeAlias = Any
_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
W = f"{{{_NAMESPACE}}}"


def value(element: Element, path: str, default: str = "") -> str:
    """The w:val at a path such as "pPr/pStyle"."""
    found = find(element, path)
    return default if found is None else str(found.get(W + "val", default))


def find(element: Element, path: str) -> Element:
    return None if element is None else element.find(W + path.replace("/", "/" + W))


def is_on(switch: Element) -> bool:
    return switch is not None and switch.get(W + "val") not in ("0", "false", "off")


def add(parent: Element, path: str, text: str | None = None, **attributes: str) -> Element:
    """Append a chain of new elements, such as "r/t", and give the last."""
    for tag in path.split("/"):
        parent = etree.SubElement(parent, W + tag)
    parent.text = text
    parent.attrib.update({W + key: each for key, each in attributes.items()})
    return parent


def reset(element: Element, tag: str) -> Element:
    """Make it an empty element of another kind, in the same place."""
    element.clear()
    element.tag = W + tag
    return element


class Package:
    def __init__(self, data: bytes, name: str) -> None:
        self._archive, self._name = zipfile.ZipFile(io.BytesIO(data)), name
        self._bytes = self._elements = 0
        main = next(path for kind, path in self._links("").values() if kind == "officeDocument")
        self.links = self._links(main)  # each id's kind and path
        self.document = self.read(main)

    def part(self, kind: str) -> Element:
        """Such as "styles". It is empty if the file has none."""
        paths = [path for each, path in self.links.values() if each == kind]
        return (
            self.read(paths[0]) if paths and paths[0] in self._archive.NameToInfo else etree.Element(W + kind)
        )

    def read(self, path: str) -> Element:
        entry = self._archive.getinfo(path)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile  # Word uses no other, and they cannot be unpacked within a limit
        self._count(entry.file_size, 0)
        with self._archive.open(entry) as file:
            data = file.read(entry.file_size)
        self._count(0, data.count(b"<") - data.count(b"</"))
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(data.replace(_STRICT_NAMESPACE, _NAMESPACE.encode()), parser)

    def _count(self, size: int, elements: int) -> None:
        self._bytes += size
        self._elements += elements
        if self._bytes > MAX_XML_BYTES or self._elements > MAX_ELEMENTS:
            raise InputError(
                f"{self._name} is too large: unpacked, a Word file's text and formatting can be up to "
                f"{MAX_XML_BYTES // 2**20} MiB and {MAX_ELEMENTS:,} XML elements."
            )

    def _links(self, source: str) -> dict[str, tuple[str, str]]:
        folder, file = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        return {
            link.get("Id"): (
                posixpath.basename(link.get("Type")),
                posixpath.normpath(posixpath.join("/", folder, link.get("Target"))).lstrip("/"),
            )
            for link in (self.read(listing) if listing in self._archive.NameToInfo else ())
        }


def packed(parts: dict[str, Element]) -> io.BytesIO:
    """A Word file of these parts, each under its usual name."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for kind, root in parts.items():
            archive.writestr(f"word/{kind}.xml", etree.tostring(root, encoding="utf-8"))
    return file
