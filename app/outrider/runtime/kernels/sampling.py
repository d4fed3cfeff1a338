"""The sampler's short cuts through sampling.c."""

import ctypes
from contextlib import suppress
from ctypes import c_double, c_float, c_int32, c_int64, c_uint64, c_void_p
from functools import partial

from outrider.decoding import noise
from outrider.decoding.constraint import Constraint
from outrider.decoding.model import Logits
from outrider.decoding.sampling import Ranking, Sampler, ShortCut, ShortCutRules
from outrider.runtime.kernels import plugin
from outrider.settings import Sampling

_MOST_RANKS = 8


class _Contest(ctypes.Structure):
    _fields_ = (
        ("mixed_seed", c_uint64),
        *[(name, c_double) for name in ShortCutRules._fields[1:-1]],
        ("top_k", c_int64),
        ("tokens", c_int32 * _MOST_RANKS),
        ("shares", c_double * _MOST_RANKS),
    )


class Contest:
    def __init__(self, own: plugin.Plugin, rules: ShortCutRules) -> None:
        contest = _Contest(*rules)
        self._run = partial(own.contest, ctypes.byref(contest))
        self._tokens, self._shares = contest.tokens, contest.shares

    def __call__(self, logits: Logits, position: int, ranks: int) -> Ranking | None:
        count = self._run(ctypes.byref(c_float.from_buffer(logits.data)), len(logits), position, ranks)
        return (self._tokens[:count], self._shares[:count]) if count else None


def short_cut(rules: ShortCutRules) -> ShortCut | None:
    return Contest(own, rules) if (own := _in_use()) else None


def mark_lucky(own: plugin.Plugin, stream: int, least: int, lucky: noise.Marks) -> None:
    own.mark_lucky(c_uint64(stream), c_uint64(least), len(lucky), c_void_p(lucky.ctypes.data))


def weight_above(own: plugin.Plugin, logits: Logits, best: float, least: float) -> float:
    return float(own.weight_above(c_void_p(logits.ctypes.data), len(logits), c_float(best), c_float(least)))


def quick_sampler(
    settings: Sampling, seed: int, start: int = 0, constraint: Constraint | None = None
) -> Sampler:
    """One that takes them all, where our kernels are in use."""
    if not (own := _in_use()):
        return Sampler(settings, seed, start, constraint)
    cuts = partial(Contest, own), partial(mark_lucky, own), partial(weight_above, own)
    return Sampler(settings, seed, start, constraint, *cuts)


def _in_use() -> plugin.Plugin | None:
    with suppress(plugin.NoKernelsError):
        if (own := plugin.installed()).enabled:
            return own
    return None
