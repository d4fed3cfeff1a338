"""Shared-noise sampling.

A pick is the argmax of the filtered, tempered logits plus Gumbel noise that depends only on
(seed, position, token id). That samples the filtered distribution exactly, and a draft that uses the
same noise can guess the sampled token. So a seed gives one text, with any draft or none.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from outrider.decoding.model import Logits
from outrider.settings import Sampling

PENALTY_WINDOW = 64
_GREEDY_RIVALS = 16  # enough runners-up to judge a greedy guess's confidence
_BLOCKS = 64
_BLOCK_NUMBERS = np.arange(_BLOCKS)[:, None]
_MASK = 2**64 - 1
_GOLDEN, _MIX_1, _MIX_2 = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# As NumPy scalars too: converting a Python int costs more than the arithmetic on forty ids.
_GOLDEN_64, _TO_52_BITS = np.uint64(_GOLDEN), np.uint64(12)
_MIXING = (np.uint64(30), np.uint64(_MIX_1)), (np.uint64(27), np.uint64(_MIX_2))

Ids = NDArray[np.intp]
Scores = NDArray[np.float64]


class Guess(NamedTuple):
    token: int
    confidence: float  # from 0 to 1: how clearly it won
    shortlist: Ids


def _mix(value: int) -> int:
    value = (value ^ (value >> 30)) * _MIX_1 & _MASK
    value = (value ^ (value >> 27)) * _MIX_2 & _MASK
    return value ^ (value >> 31)


def gumbel_noise(seed: int, position: int, ids: Ids) -> Scores:
    """SplitMix64, indexed by token id, so that only the surviving candidates need noise."""
    bits = ids.view(np.uint64) * _GOLDEN_64
    bits += np.uint64(_mix((_mix(seed) + (position + 1) * _GOLDEN) & _MASK))
    for shift, factor in _MIXING:
        bits ^= bits >> shift
        bits *= factor
    uniform = ((bits >> _TO_52_BITS) + 0.5) * 2.0**-52
    noise: Scores = -np.log(-np.log(uniform))
    return noise


def top_ids(logits: Logits, count: int) -> Ids:
    """The ids of the largest logits, best first."""
    columns = len(logits) // _BLOCKS
    if columns < 2 * count:
        return np.argsort(-logits)[:count]
    # The largest logits lie in the columns with the largest maxima: one pass finds those, and few are left.
    whole = columns * _BLOCKS
    maxima = np.maximum.reduce(logits[:whole].reshape(_BLOCKS, columns))
    best = maxima.argpartition(-count)[-count:]
    ids = np.concatenate([(_BLOCK_NUMBERS * columns + best).ravel(), np.arange(whole, len(logits))])
    ids = ids[logits[ids] >= maxima[best[0]]]
    ordered: Ids = ids[(-logits[ids]).argsort()[:count]]
    return ordered


class Sampler:
    """`text` is every token before the one being picked: its length is the position."""

    def __init__(self, sampling: Sampling, seed: int) -> None:
        self._sampling = sampling
        self._seed = seed
        self._greedy = sampling.temperature == 0 or sampling.top_k == 1
        self._floor = math.log(sampling.min_p) if sampling.min_p else -math.inf

    def pick(self, logits: Logits, text: Sequence[int]) -> int:
        logits = self._penalised(logits, text)
        if self._greedy:
            return int(logits.argmax())
        ids, gaps, survivors = self._filter(logits)
        if survivors == 1:
            return int(ids[0])
        return int(ids[self._perturbed(ids[:survivors], gaps[:survivors], text).argmax()])

    def guess(self, logits: Logits, text: Sequence[int]) -> Guess:
        """The same pick, for a draft."""
        ids, scores, survivors = self.candidates(logits, text)
        best = scores[:survivors].argmax()
        return Guess(int(ids[best]), 1 / float(np.exp(np.minimum(scores - scores[best], 0)).sum()), ids)

    def candidates(self, logits: Logits, text: Sequence[int]) -> tuple[Ids, Scores, int]:
        """The leading ids, their scores in logit units with the noise in, and how many pass the filters."""
        logits = self._penalised(logits, text)
        if self._greedy:
            ids = top_ids(logits, _GREEDY_RIVALS)
            return ids, logits[ids].astype(np.float64), 1
        ids, gaps, survivors = self._filter(logits)
        return ids, self._perturbed(ids, gaps, text), survivors

    def _perturbed(self, ids: Ids, gaps: Scores, text: Sequence[int]) -> Scores:
        # Scaling the noise, not the logits, has the same argmax and is safe at tiny temperatures.
        return gaps + self._sampling.temperature * gumbel_noise(self._seed, len(text), ids)

    def _penalised(self, logits: Logits, text: Sequence[int]) -> Logits:
        penalty = self._sampling.repeat_penalty
        if penalty == 1:
            return logits
        seen = [token for token in set(text[-PENALTY_WINDOW:]) if token < len(logits)]
        logits = logits.copy()
        logits[seen] = np.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
        return logits

    def _filter(self, logits: Logits) -> tuple[Ids, Scores, int]:
        """Top-k, top-p and min-p, in llama.cpp's order: ids best first, their gaps to the best, survivors."""
        top_k, top_p = self._sampling.top_k, self._sampling.top_p
        if top_k:
            ids = top_ids(logits, top_k)
        else:
            ids = (logits >= logits.max() + self._floor).nonzero()[0]
            ids = ids[(-logits[ids]).argsort()]
        gaps = logits[ids].astype(np.float64)
        gaps -= gaps[0]
        survivors = int(np.count_nonzero(gaps >= self._floor))
        if top_p < 1 and survivors > 1:
            mass = np.exp(gaps).cumsum()
            total = mass[-1] if top_k else np.exp(logits - logits[ids[0]]).sum()
            survivors = min(survivors, int(mass.searchsorted(top_p * total)) + 1)
        return ids, gaps, survivors
