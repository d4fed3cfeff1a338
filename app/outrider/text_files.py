"""Reading a text file in whatever encoding its author's editor chose."""

import re
from pathlib import Path

from outrider.errors import InputError

MAX_BYTES = 16 * 2**20
# chardet gives 0.8 and more to what the bytes prove, and has given 0.58 to a wrong code page.
_SURE = 0.7
_UNMARKED = ("-le", "-be")  # UTF-16 with no byte order mark, which one stray NUL can suggest
# Colours and moves of the cursor, titles and links, and the end of tput's colours.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\(B)")


class UnsureEncodingError(InputError):
    """The user has to say which encoding a text is in."""

    def __init__(self, name: str, guess: str) -> None:
        super().__init__(
            f"{name} is in an encoding that cannot be told for sure. "
            f"Name it, as in --encoding {guess}, or save the text as UTF-8."
        )
        self.guess = guess


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text with "\\n" line ends. Raises InputError when it is unreadable or is not text."""
    data = read_bytes(path)
    return decode_text(data, encoding or detect_encoding(data, path.name))


def read_bytes(path: Path, most: int = MAX_BYTES, kind: str = "a text file") -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not {kind}.")
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > most:
        raise InputError(f"{path.name} is too large: {kind} can be up to {most // 2**20} MiB.")
    return data


def detect_encoding(data: bytes, name: str) -> str:
    """Raises UnsureEncodingError rather than guess. `name` is for the message."""
    import chardet  # slow to import

    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_BYTES, prefer_superset=True
    )
    if found["encoding"] is None and b"\0" in data:
        raise InputError(f"{name} is not a text file in any known encoding. Save it as UTF-8 and try again.")
    guess = found["encoding"] or "utf-8"
    is_sure = found["encoding"] and found["confidence"] >= _SURE and not guess.endswith(_UNMARKED)
    if is_sure or data.isascii():  # ASCII leaves no choice
        return guess
    raise UnsureEncodingError(name, guess)


def decode_text(data: bytes, encoding: str) -> str:
    """Bytes that the encoding lacks become U+FFFD, and a terminal's codes are left out."""
    text = data.decode(encoding, errors="replace").removeprefix("\ufeff")
    return _TERMINAL_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
