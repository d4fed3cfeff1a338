"""What kind of text a token is. A copy seldom breaks within a word, and often after a full stop."""

import re
from collections.abc import Callable
from functools import cache

from outrider.decoding.planning.odds import Clues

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
_NAMES = list(_KINDS)
_KIND = re.compile(b"|".join(b"(%b)" % pattern for pattern in _KINDS.values()))


def no_piece(token: int) -> bytes:
    return b""


def spelling_clues(piece: Piece) -> Callable[[int, int], Clues]:
    """For a token and the one that follows it."""

    @cache
    def kind(token: int) -> int:
        found = _KIND.match(piece(token))
        return found.lastindex - 1 if found and found.lastindex else -1

    @cache
    def clues(token: int, follower: int) -> Clues:
        first, second = kind(token), kind(follower)
        return ((f"after {_NAMES[first]}", second),) if min(first, second) >= 0 else ()

    return clues
