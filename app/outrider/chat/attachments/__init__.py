"""The text of a file that is attached: plain text, or what the pages of a PDF or Word file show."""

from collections.abc import Callable
from pathlib import Path

from outrider.chat.conversation import Attachment
from outrider.errors import InputError
from outrider.text_files import decode_text, detect_encoding, read_bytes

MAX_DOCUMENT_BYTES = 64 * 2**20

_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"  # of a .doc, and of a .docx with a password
_IMAGES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".avif", ".bmp", ".tif", ".tiff"}
_ADVICE = {
    ".gguf": "is a model, not something to attach. Choose it as Main or Draft.",
    **dict.fromkeys(_IMAGES, "is not a text file but an image, and Outrider gives models only text."),
    **dict.fromkeys((".odt", ".pages"), "is in a format that Outrider cannot read. Save it as .docx or PDF."),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is a spreadsheet. Save it as CSV and attach that."),
    **dict.fromkeys((".ppt", ".pptx", ".odp"), "is a presentation. Save it as PDF and attach that."),
}


def read_attachment(path: Path, encoding: str | None = None) -> Attachment:
    """Raises InputError with the reason. `encoding` applies to plain text only."""
    return read_with_encoding(path, encoding)[0]


def read_with_encoding(
    path: Path, encoding: str | None = None, check: Callable[[], object] = bool
) -> tuple[Attachment, str | None]:
    """Also gives the encoding that plain text was read in. `check` is called often, and raises to cancel."""
    name, suffix, head = path.name, path.suffix.lower(), _head(path)
    if suffix in _ADVICE:
        raise InputError(f"{name} {_ADVICE[suffix]}")
    if suffix == ".pdf" or head.startswith(b"%PDF-"):
        from outrider.chat.attachments.pdf import pdf_text  # both readers are slow to import

        return Attachment(name, pdf_text(read_bytes(path, MAX_DOCUMENT_BYTES, "a PDF"), name, check)), None
    if suffix in (".doc", ".docx") and head.startswith(_OFFICE_CONTAINER):
        raise InputError(f"{name} is encrypted, or in Word's old format. Save it as .docx with no password.")
    if suffix == ".docx" or (suffix in (".doc", ".docm", ".dotx") and head.startswith(b"PK")):
        from outrider.chat.attachments.word import word_text

        data = read_bytes(path, MAX_DOCUMENT_BYTES, "a Word file")
        return Attachment(name, word_text(data, name, check)), None
    data = read_bytes(path)
    encoding = encoding or detect_encoding(data, name)
    return Attachment(name, decode_text(data, encoding)), encoding


def is_quick(paths: list[Path]) -> bool:
    """Whether these are a few small text files, which are read sooner than a thread could report."""
    try:
        small = all(path.is_file() for path in paths) and sum(path.stat().st_size for path in paths) < 2**14
    except OSError:
        return False
    return small and len(paths) < 5 and not any(_head(path).startswith((b"%PDF", b"PK")) for path in paths)


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():  # a pipe can be read only once
            return b""
        with path.open("rb") as file:
            return file.read(8)
    except OSError:
        return b""
