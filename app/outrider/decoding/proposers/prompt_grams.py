"""Where the n-grams of a fixed text occur. Sorting their hashes is far quicker than filling a dict."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_FACTOR, _PLACE_BITS = 0x9E3779B97, 26
_HASH_MASK, _PLACE_MASK = 2 ** (64 - _PLACE_BITS) - 1, 2**_PLACE_BITS - 1
_NOWHERE = 0, 0


class PromptGrams:
    """A place is that of the token after an n-gram, and 0 is none."""

    def __init__(self, text: NDArray[np.int64], sizes: Iterable[int]) -> None:
        self._text, tokens = text.data, text.view(np.uint64)
        self._keys: dict[int, memoryview] = {}  # by size: a hash above, a place below
        for size in sizes:
            places = np.arange(size, len(text), dtype=np.uint64)
            hashes = np.zeros_like(places)
            for offset in range(size):
                hashes = (hashes + tokens[offset : offset + len(places)]) * np.uint64(_FACTOR)
            self._keys[size] = np.sort(hashes << np.uint64(_PLACE_BITS) | places).data

    def find(self, gram: tuple[int, ...]) -> tuple[int, int]:
        """The first place and the latest."""
        keys, hashed = self._keys[len(gram)], 0
        for token in gram:
            hashed = (hashed + token) * _FACTOR & _HASH_MASK
        start = bisect_left(keys, hashed << _PLACE_BITS)
        if start == len(keys) or keys[start] >> _PLACE_BITS != hashed:
            return _NOWHERE
        end = bisect_left(keys, hashed + 1 << _PLACE_BITS, start)
        first, latest = keys[start] & _PLACE_MASK, keys[end - 1] & _PLACE_MASK
        # In the rare case that hashes collide, a copy goes unnoticed.
        return (first, latest) if tuple(self._text[latest - len(gram) : latest]) == gram else _NOWHERE
