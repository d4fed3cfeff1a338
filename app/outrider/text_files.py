"""Reading a text file in whatever encoding its author's editor chose."""

import codecs
import re
from pathlib import Path

from outrider.errors import InputError

MAX_BYTES = 16 * 2**20

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_LEGACY = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8_r"]
_LEGACY_ASIAN = ["cp932", "cp949", "euc_jp", "gb18030", "big5"]
_BINARY_CHARACTER = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_ACCENTED_RUN = re.compile("[\x80-\xff]{3}")


def read_text(path: Path) -> str:
    """The file's text with "\\n" line ends. Raises InputError when it is unreadable or is not text."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a text file.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path.name} is too large: a text file can be up to {MAX_BYTES // 2**20} MiB.")
    return decode_text(data, path.name)


def decode_text(data: bytes, name: str) -> str:
    """The same for bytes from elsewhere, such as standard input. `name` is for the error message."""
    text = _decode(data)
    if text is None or _BINARY_CHARACTER.search(text):
        raise InputError(f"{name} is not a text file. Save it as plain text and try again.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return _try(data, encoding)
    if b"\0" in data:
        # UTF-16 with no mark: the high byte of every ASCII character is zero.
        little = data[1::2].count(0) > data[0::2].count(0)
        zeros = data[int(little) :: 2].count(0)
        return _try(data, "utf-16-le" if little else "utf-16-be") if zeros > len(data) / 16 else None
    text = _try(data, "utf-8")
    return _decode_legacy(data) if text is None else text


def _decode_legacy(data: bytes) -> str | None:
    from charset_normalizer import from_bytes  # slow to import, and seldom needed

    # A detector is unsure about a few accents among ASCII letters, and those are most often Western.
    western = _try(data, "cp1252")
    matches = from_bytes(data, cp_isolation=_LEGACY + _LEGACY_ASIAN)
    best = matches.best()
    if western is not None and not _ACCENTED_RUN.search(data.decode("latin-1")):
        rival = next((each for each in matches if str(each) == western), None)
        if best is None or (rival is not None and rival.chaos <= best.chaos) or len(data) < 64:
            return western
    return western if best is None else str(best)


def _try(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None
