"""What kind of text a token is. A copy seldom breaks within a word, and often after a full stop."""

import re
from collections.abc import Callable
from functools import cache

from outrider.decoding.planning.odds import CLUES, Clues

Piece = Callable[[int], bytes]  # a token's text

# The first that fits. A script without spaces fits none, and so gives no clue.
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
# The last row and column are for a token of no kind.
_BY_KINDS: list[list[Clues]] = [[(clue,) for clue in CLUES[f"after {name}"]] + [()] for name in _KINDS]
_BY_KINDS.append([()] * (len(_KINDS) + 1))


def no_piece(token: int) -> bytes:
    return b""


def spelling_clues(piece: bytes, follower: bytes) -> Clues:
    return _BY_KINDS[_kind(piece)][_kind(follower)]


@cache
def _kind(piece: bytes) -> int:
    found = _KIND.match(piece)
    return found.lastindex - 1 if found and found.lastindex else -1
