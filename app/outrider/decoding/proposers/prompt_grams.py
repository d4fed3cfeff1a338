"""Where the n-grams of a fixed text occur. Sorting their hashes is far quicker than filling a dict."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

_FACTOR, _PLACE_BITS = 0x9E3779B97, 26
_HASH_MASK, _PLACE_MASK = 2 ** (64 - _PLACE_BITS) - 1, 2**_PLACE_BITS - 1


class PromptGrams:
    """A place is that of the token after an n-gram, and 0 is none."""

    def __init__(self, text: list[int], sizes: Iterable[int]) -> None:
        self._text, tokens = tuple(text), np.array(text, np.int64).view(np.uint64)
        self._keys: dict[int, memoryview] = {}  # by size: a hash above, a place below
        for size in sizes:
            places = np.arange(size, len(text), dtype=np.uint64)
            hashes = np.zeros_like(places)
            for offset in range(size):
                hashes = (hashes + tokens[offset : offset + len(places)]) * np.uint64(_FACTOR)
            self._keys[size] = np.sort(hashes << np.uint64(_PLACE_BITS) | places).data

    def find(self, gram: tuple[int, ...], latest: bool) -> int:
        """The latest place, or the first."""
        keys, hashed = self._keys[len(gram)], _hash(gram)
        index = bisect_left(keys, (hashed + latest) << _PLACE_BITS) - latest
        while 0 <= index < len(keys) and keys[index] >> _PLACE_BITS == hashed:
            place: int = keys[index] & _PLACE_MASK
            if self._text[place - len(gram) : place] == gram:  # hashes can collide
                return place
            index += -1 if latest else 1
        return 0

    def count(self, gram: tuple[int, ...]) -> int:
        """A rare collision of hashes adds to it."""
        keys, start = self._keys[len(gram)], _hash(gram) << _PLACE_BITS
        return bisect_left(keys, start + _PLACE_MASK) - bisect_left(keys, start)


def _hash(gram: tuple[int, ...]) -> int:
    hashed = 0
    for token in gram:
        hashed = (hashed + token) * _FACTOR & _HASH_MASK
    return hashed
