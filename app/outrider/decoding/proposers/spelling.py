"""What kind of text a token is. A copy seldom breaks within a word, and often after a full stop."""

import re
from collections.abc import Callable
from functools import cache

Piece = Callable[[int], bytes]  # a token's text

# The first that fits. A script without spaces fits none.
_KINDS = {
    "stop": rb".*\n| ?[^\w\s]*[.!?:]$",
    "space": rb"\s+$",
    "digit": rb" ?\d",
    "word part": rb"[A-Za-z]",
    "capital": rb" [A-Z]",
    "mark": rb" ?[!-/:-@[-`{-~]",
    "word": rb" ",
}
_KIND = re.compile(b"|".join(b"(%b)" % pattern for pattern in _KINDS.values()))
_NAMES = [*_KINDS, "other"]
_FEATURES = [[f"{before} then {after}" for after in _NAMES] for before in _NAMES]


def no_piece(token: int) -> bytes:
    return b""


def spelling(piece: bytes, follower: bytes) -> str:
    return _FEATURES[_kind(piece)][_kind(follower)]


@cache
def _kind(piece: bytes) -> int:
    found = _KIND.match(piece)
    return found.lastindex - 1 if found and found.lastindex else -1
