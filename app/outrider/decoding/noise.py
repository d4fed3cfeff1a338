"""Gumbel noise that depends only on (seed, position, token id): SplitMix64, indexed by the id."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_HASHED_AT_ONCE = 16384  # ids: small enough to stay in the processor's cache
_MASK = 2**64 - 1
_GOLDEN, _MIX_1, _MIX_2 = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# As NumPy scalars too: converting a Python int costs more than the arithmetic on forty ids.
_GOLDEN_64, _TO_52_BITS = np.uint64(_GOLDEN), np.uint64(12)
_MIXING = (np.uint64(30), np.uint64(_MIX_1)), (np.uint64(27), np.uint64(_MIX_2))

Ids = NDArray[np.intp]
Scores = NDArray[np.float64]
Bits = NDArray[np.uint64]
Marks = NDArray[np.bool_]
MarkLucky = Callable[[int, int, Marks], None]


def mix(value: int) -> int:
    value = (value ^ (value >> 30)) * _MIX_1 & _MASK
    value = (value ^ (value >> 27)) * _MIX_2 & _MASK
    return value ^ (value >> 31)


def _stream(seed: int, position: int) -> int:
    return mix((mix(seed) + (position + 1) * _GOLDEN) & _MASK)


def _mixed(bits: Bits, scratch: Bits | None = None) -> Bits:
    for shift, factor in _MIXING:
        bits ^= np.right_shift(bits, shift, out=scratch)
        bits *= factor
    return bits


def gumbel_noise(seed: int, position: int, ids: Ids) -> Scores:
    bits = _mixed(ids.view(np.uint64) * _GOLDEN_64 + np.uint64(_stream(seed, position)))
    uniform = ((bits >> _TO_52_BITS) + 0.5) * 2.0**-52
    noise: Scores = -np.log(-np.log(uniform))
    return noise


@lru_cache(maxsize=1)
def _multiples() -> Bits:
    return np.arange(_HASHED_AT_ONCE, dtype=np.uint64) * _GOLDEN_64


def mark_lucky(stream: int, least: int, lucky: Marks) -> None:
    """For each id, whether its bits are at least `least`."""
    bits, scratch = np.empty((2, _HASHED_AT_ONCE), np.uint64)
    for start in range(0, len(lucky), _HASHED_AT_ONCE):
        count = min(len(lucky) - start, _HASHED_AT_ONCE)
        np.add(_multiples()[:count], np.uint64((stream + start * _GOLDEN) & _MASK), out=bits[:count])
        np.greater_equal(
            _mixed(bits[:count], scratch[:count]), np.uint64(least), out=lucky[start : start + count]
        )


def lucky_ids(seed: int, position: int, size: int, noise: float, mark: MarkLucky = mark_lucky) -> Ids:
    """Every id whose noise is at least `noise`. Noise rises with its bits, so this needs no logarithm."""
    least = max(0, int(math.exp(-math.exp(-max(noise, -10))) * 2**52) - 2) << 12
    mark(_stream(seed, position), least, lucky := np.empty(size, bool))
    return lucky.nonzero()[0]
