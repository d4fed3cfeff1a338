"""What has followed each token of late, and where."""

import numpy as np
from numpy.typing import NDArray

MOST = 32  # occurrences of a token that are kept
_PLACE_BITS = 32

Followed = tuple[list[int], list[int]]  # the tokens and their places, the latest last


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
            found = self._found[token] = self._tokens[start:end].tolist(), self._places[start:end].tolist()
        return found

    def count(self, token: int) -> int:
        """Up to `MOST`."""
        if found := self._found.get(token):
            return len(found[0])
        start, end = self._span(token)
        return end - start

    def add(self, token: int, follower: int, place: int) -> None:
        tokens, places = self.of(token)
        tokens.append(follower)
        places.append(place)
        if len(tokens) > MOST:
            del tokens[0], places[0]

    def _span(self, token: int) -> tuple[int, int]:
        """Of its latest occurrences in the prompt."""
        if token + 1 >= len(self._starts):
            return 0, 0
        start, end = self._starts[token], self._starts[token + 1]
        return start if end - start < MOST else end - MOST, end
