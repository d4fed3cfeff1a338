"""What a pass of a model costs on this machine, learnt from the passes that it makes.

The cost of n tokens is neither n steps nor one, and not even monotonic: kernels work in tiles. A Kalman
filter over log seconds keeps one figure for each width, and tells apart four reasons for a slow pass:
that width is dear, it is new to the card, the context has grown, or the machine is busy. Its prior
ties neighbouring widths together, so a few passes give a usable curve.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from outrider.settings import MAX_CHECK_ROWS

Seconds = NDArray[np.float64]

# The state: a log cost for each width, then these.
_LOAD, _DEPTH, _DEPTH_BY_WIDTH, _BULK, _CHANGE = range(MAX_CHECK_ROWS, MAX_CHECK_ROWS + 5)
SETTLED = 2  # passes of one width, after which more of them cost the same
_SIZE = _CHANGE + SETTLED
_WIDTHS = np.arange(1, MAX_CHECK_ROWS + 1)
_LOG_WIDTHS = np.log(_WIDTHS)

_LOAD_MEMORY = 0.98  # a busy spell is expected to pass
_DRIFT = np.array([4e-6] * MAX_CHECK_ROWS + [0.04**2, 1e-6, 1e-7, 1e-5, 1e-6, 1e-6])  # variance per pass
_LEAST_NOISE = 0.04**2
_OUTLIER_SIGMAS = 2.0
_OPTIMISM = 0.3  # an unsure width is priced low, so that it gets tried
# A stall only ever adds time. So a pass this much faster than believed is no outlier: the belief is wrong.
_REFUTES, _REFUTES_SIGMAS = math.log(1.4), 3.0
_IMPOSSIBLE = 2.0  # times as fast
_FLUKE = math.log(2.0)  # how much too fast one pass of a busy machine may be
_UNTIMED = 4.0**2  # a variance that only a curve without any pass has
_PARDONS = 2  # a curve that starts over is so unsure that one stall would set its whole shape
_CHANGE_NOISE = 0.5  # of its cost, which is the processor's work and far less even than the card's
_DEAR_CHANGE = 0.04  # steps
_STALL = 1.3  # a width's first pass that is slower than this was compiling kernels
_FIRST_USE_SHARE, _FIRST_USE_MEMORY = 0.2, 0.998  # later passes at that width share the bill


class Change(NamedTuple):
    """Plain steps that a change of width adds to two passes: a graph is built, then CUDA records it."""

    first: float
    second: float

    @property
    def is_dear(self) -> bool:
        return self.first + self.second > _DEAR_CHANGE

    @property
    def passes(self) -> int:
        """How many of a new width cost clearly more."""
        return SETTLED if self.second > _DEAR_CHANGE else int(self.first > _DEAR_CHANGE)

    @property
    def round_trip(self) -> float:
        """For one pass of another width."""
        return 2 * self.first + self.second


class Streak:
    """A model's latest passes of one width."""

    def __init__(self) -> None:
        self.width = self._passes = 0

    def run(self, width: int) -> int:
        """How many like it a pass of this width would follow, up to `SETTLED`."""
        return min(self._passes, SETTLED) if width == self.width else 0

    def add(self, width: int) -> int:
        run = self.run(width)
        self.width, self._passes = width, run + 1
        return run


def _prior_covariance() -> NDArray[np.float64]:
    covariance = np.diag([0.0] * MAX_CHECK_ROWS + [0.1**2, 0.3**2, 0.08**2, 0.3**2, 0.06**2, 0.01**2])
    covariance[:MAX_CHECK_ROWS, :MAX_CHECK_ROWS] = (
        5.0**2  # the level
        + 0.4**2 * np.outer(_LOG_WIDTHS, _LOG_WIDTHS)  # the slope
        + 0.25**2 * np.exp(-(np.subtract.outer(_LOG_WIDTHS, _LOG_WIDTHS) ** 2) / 1.5)  # bends
        + 0.12**2 * np.equal.outer(_WIDTHS % 4, _WIDTHS % 4)  # tiles of four rows
        + 0.07**2 * np.eye(MAX_CHECK_ROWS)
    )
    return covariance


def _depth(position: int) -> float:
    return math.log1p(position / 2048)


class CostCurve:
    def __init__(self) -> None:
        self._state = np.zeros(_SIZE)
        self._state[:_BULK] = *np.log(0.03 * (0.85 + 0.15 * _WIDTHS)), 0.0, 0.3, 0.05
        self._covariance = _prior_covariance()
        self._noise = 0.08**2
        self._cold = np.ones(MAX_CHECK_ROWS + 1)  # widths not yet run in this process; the last is any wider
        self._first_use = 0.0  # seconds
        self._pardons = 0  # slow, wide passes that are still to be taken for stalls
        self.timed_step = 0.0  # on a card: the seconds of a step while its change was timed

    @property
    def load(self) -> float:
        """How much slower than usual the machine is just now."""
        return math.exp(self._state.item(_LOAD))

    @property
    def change(self) -> Change:
        return Change(max(0.0, self._state.item(_CHANGE)), max(0.0, self._state.item(_CHANGE + 1)))

    def expect_change(self, change: Change, doubt: float = 0.03) -> None:
        """As timed apart, on a card: it can be several steps, which the filter would take for outliers."""
        self._state[_CHANGE:] = change
        self._covariance[_CHANGE:] = self._covariance[:, _CHANGE:] = 0
        self._covariance[_CHANGE:, _CHANGE:] = np.diag((doubt + 0.3 * np.array(change)) ** 2)

    def unsettled(self, run: int, position: int) -> float:
        """The seconds to add for a pass that follows only `run` of its width."""
        return self.change[run] * self.seconds(1, position) if run < SETTLED else 0.0

    def seconds(self, width: int, position: int) -> float:
        """The expected cost of `width` tokens after `position` cached ones."""
        rows = min(width, MAX_CHECK_ROWS)
        load, depth, depth_by_width, bulk = self._state[_LOAD:_CHANGE].tolist()
        slope = depth + depth_by_width * math.log(rows)
        cost = math.exp(self._state.item(rows - 1) + load + slope * _depth(position + width // 2))
        return cost * width / MAX_CHECK_ROWS * math.exp(bulk) if width > MAX_CHECK_ROWS else cost

    def prices(self, position: int) -> Seconds:
        """The cost of each width from 1 to the widest check, on the hopeful side where it is unsure."""
        state, covariance, depth = self._state, self._covariance, _depth(position)
        against_one = covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]
        shape = (state - _OPTIMISM * np.sqrt(np.abs(against_one)))[:MAX_CHECK_ROWS]
        level = state[_LOAD] + state[_DEPTH] * depth
        prices: Seconds = np.exp(shape + state[_DEPTH_BY_WIDTH] * depth * _LOG_WIDTHS + level)
        if self._first_use:
            prices += self._cold[:-1] * (_FIRST_USE_SHARE * self._first_use)
        prices[0] = prices.min()  # whatever was seen, no pass is cheaper than a plain step
        return prices

    def stalled(self, width: int, seconds: float, expected: float) -> bool:
        """Note a pass. True if it was the first of its width and slow, and so says nothing of the next."""
        index = min(width, MAX_CHECK_ROWS + 1) - 1
        if not self._cold[index]:
            return False
        self._cold[index] = 0
        excess = max(0.0, seconds - _STALL * expected)
        # One dear width must not put all the others off: believe in compiling only as it recurs.
        self._first_use = min(excess, 2 * self._first_use + expected / 2)
        return excess > 0

    def observe(self, width: int, position: int, seconds: float, run: int = SETTLED) -> bool:
        """A pass that followed `run` of its width. True if it refuted the curve."""
        state, covariance = self._state, self._covariance
        state[_LOAD] *= _LOAD_MEMORY
        covariance[_LOAD] *= _LOAD_MEMORY
        covariance[:, _LOAD] *= _LOAD_MEMORY
        covariance.flat[:: _SIZE + 1] += _DRIFT
        self._first_use *= _FIRST_USE_MEMORY

        index, depth = min(width, MAX_CHECK_ROWS) - 1, _depth(position + width // 2)
        terms = np.zeros(_SIZE)
        terms[index] = 1
        terms[_LOAD:_CHANGE] = 1, depth, depth * _LOG_WIDTHS[index], width > MAX_CHECK_ROWS
        expected = steady = self.seconds(width, position)
        doubt = 0.0
        if run < SETTLED:  # a sum, in a filter of products: these are its slopes
            step = self.seconds(1, position)
            expected = max(steady + state.item(_CHANGE + run) * step, steady / 2)  # noise may go either way
            terms[index] = steady / expected
            terms[0] += 1 - steady / expected
            terms[_CHANGE + run] = step / expected
            doubt = (_CHANGE_NOISE * (1 - steady / expected)) ** 2
        spread = covariance @ terms
        variance = float(terms @ spread) + self._noise + doubt
        seconds = max(seconds, 1e-7)
        surprise = math.log(seconds / expected)
        load = state.item(_LOAD)
        # However unsure its own width is, no pass takes far less than a plain step.
        beats_step = seconds * _IMPOSSIBLE < math.exp(state.item(0) + min(0.0, load))
        if beats_step or -surprise - max(0.0, load) > max(_REFUTES, _REFUTES_SIGMAS * math.sqrt(variance)):
            self._start_over(width, position, seconds * steady / expected)
            if variance < _UNTIMED:
                # It may have been a fluke. If slower passes follow, that is the machine and not their width.
                self._covariance[_LOAD, _LOAD] += min(surprise**2, _FLUKE**2)
                self._pardons = _PARDONS
            return True
        if self._pardons and width > 1 and surprise > math.log(_STALL):
            self._pardons -= 1
            return False
        bound = _OUTLIER_SIGMAS * math.sqrt(variance)
        surprise = max(-bound, min(bound, surprise))
        state += spread * (surprise / variance)
        covariance -= spread[:, None] * (spread / variance)
        self._noise = max(_LEAST_NOISE, self._noise * (0.95 + 0.05 * surprise**2 / variance))
        return False

    def _start_over(self, width: int, position: int, seconds: float) -> None:
        """Doubt everything again, and keep of the shape only what a machine could really do."""
        shape, fresh = self._state[:MAX_CHECK_ROWS], CostCurve()
        kept = np.clip(shape - shape[0], 0, 0.75 * _LOG_WIDTHS)
        if self.timed_step:  # in steps of the wrong length
            fresh.expect_change(self.change, doubt=1.0)
        self._state, self._covariance = fresh._state, fresh._covariance
        self._noise = max(self._noise, fresh._noise)  # the machine is no calmer for it
        self._state[:MAX_CHECK_ROWS] = kept
        self._state[:MAX_CHECK_ROWS] += math.log(seconds / self.seconds(width, position))
        self.observe(width, position, seconds)

    def to_json(self) -> dict[str, Any]:
        return {"state": self._state.tolist(), "covariance": self._covariance.tolist()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises ValueError, KeyError or TypeError for anything that `to_json` did not write."""
        curve = cls()
        state = np.array(data["state"], dtype=float).reshape(_SIZE)
        covariance = np.array(data["covariance"], dtype=float).reshape(_SIZE, _SIZE)
        if not (np.abs(state).max() < 30 and np.isfinite(covariance).all()):
            raise ValueError("not a cost curve")
        np.linalg.cholesky(covariance)
        # That was another day: keep the shape, doubt it a little, and forget how busy the machine was.
        curve._state, curve._covariance = state, covariance + 0.01 * curve._covariance
        curve._state[_LOAD] = 0.0
        return curve
