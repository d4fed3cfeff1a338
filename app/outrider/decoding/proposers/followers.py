"""What has followed each token of late, and where."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST = 32  # occurrences of a token that are kept
_PLACE_BITS = 32


class Followed(NamedTuple):
    tokens: list[int]  # the latest last
    places: list[int]


class Followers:
    """The prompt's are sorted once, and only looked at for tokens that come up."""

    def __init__(self, prompt: NDArray[np.int64]) -> None:
        keys = np.sort(prompt[:-1] << _PLACE_BITS | np.arange(1, len(prompt)))
        places = keys & 2**_PLACE_BITS - 1
        self._tokens, self._places = prompt[places].data, places.data
        self._starts = np.bincount(prompt[:-1] + 1, minlength=1).cumsum().data  # by token
        self._found: dict[int, Followed] = {}

    def of(self, token: int) -> Followed:
        if (found := self._found.get(token)) is None:
            start, end = self._span(token)
            latest = slice(max(start, end - MOST), end)
            found = Followed(self._tokens[latest].tolist(), self._places[latest].tolist())
            self._found[token] = found
        return found

    def count(self, token: int) -> int:
        """Up to `MOST`."""
        if found := self._found.get(token):
            return len(found.tokens)
        start, end = self._span(token)
        return min(end - start, MOST)

    def add(self, token: int, follower: int, place: int) -> None:
        tokens, places = self.of(token)
        tokens.append(follower)
        places.append(place)
        del tokens[:-MOST], places[:-MOST]

    def _span(self, token: int) -> tuple[int, int]:
        starts = self._starts
        return (starts[token], starts[token + 1]) if token + 1 < len(starts) else (0, 0)
