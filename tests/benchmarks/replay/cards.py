"""The devices that the replay imagines: what a pass of each width costs on them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outrider.decoding.model import ON_CARD, ON_CPU, PassTraits
from outrider.fit.estimate.curves import Curve, curves
from outrider.settings import MAX_CHECK_ROWS

_BULK_ROWS = 128


@dataclass(frozen=True)
class Card:
    curve: Callable[[int], float]  # a pass of the main model, in plain steps
    draft_step: float  # in plain steps
    draft_curve: Callable[[int], float] = lambda rows: 1 + 0.02 * (rows - 1)  # in draft steps
    step_seconds: float = 0.038
    traits: PassTraits = ON_CARD
    change: tuple[float, ...] = ()  # plain steps that a change of width adds to the next passes
    draft_change: tuple[float, ...] = ()  # in the main model's steps too
    stall: float = 0.0  # seconds added to the first pass of each width

    def main(self, rows):
        return self.curve(min(rows, MAX_CHECK_ROWS)) * max(1, rows / _BULK_ROWS)

    def draft(self, rows):
        return self.draft_step * self.draft_curve(rows)


def _card(main, draft, traits=ON_CARD, stall=0.0):
    """Each model is its seconds by width, and the seconds that a change of width adds."""
    step = main[0][1]

    def curve(seconds):
        return Curve(tuple(seconds), tuple(each / seconds[1] for each in seconds.values()), "", "").cost

    changes = (tuple(max(each, 0) / step for each in model[1]) for model in (main, draft))
    return Card(curve(main[0]), draft[0][1] / step, curve(draft[0]), step, traits, *changes, stall)


def _in_ms(passes, *change):
    return {width: each / 1000 for width, each in passes.items()}, [each / 1000 for each in change]


# Published curves, with an assumed draft.
_DRAFT_STEPS = {"cuda-dense": 0.08, "spark-dense": 0.08, "mac-dense": 0.12, "cuda-moe": 0.30}
CARDS = {name: Card(curves()[name].cost, step) for name, step in _DRAFT_STEPS.items()}
# Measured on an H200, in the shapes of Qwen3 32B, 30B-A3B and 0.6B: see docs/performance.md.
_H200_DRAFT = _in_ms({1: 1.46, 2: 1.79, 4: 2.03, 8: 2.07}, 4.6, 4.6)
CARDS["h200-dense"] = _card(
    _in_ms({1: 14.1, 2: 13.6, 4: 11.9, 8: 12.4, 16: 15.3, 32: 31.7}, 4.8, 4.2), _H200_DRAFT
)
CARDS["h200-moe"] = _card(
    _in_ms({1: 3.95, 2: 4.6, 4: 5.9, 8: 8.75, 16: 14.1, 32: 20.6}, 5.5, 5.5), _H200_DRAFT
)


def _processor_draft(rows):
    return 0.88 + 0.12 * rows


# Two cores, with AVX-512 and with AVX2.
PROCESSOR = {
    "cpu-dense": Card(curves()["cpu-dense"].cost, 0.1, _processor_draft, 0.05, ON_CPU),
    "cpu-avx2": Card(
        Curve((1, 2, 4, 8, 16), (1, 1, 1.56, 2.5, 6.1), "", "").cost, 0.1, _processor_draft, 0.06, ON_CPU
    ),
}


def measured(path):
    """The card in a file of `tests.benchmarks.card`."""
    found = json.loads(path.read_bytes())
    main, draft = (
        (
            dict(zip(model["rows"], model["seconds"], strict=True)),
            [model.get(key, 0) for key in ("change_seconds", "second_pass_seconds")],
        )
        for model in (found["main"], found["draft"])
    )
    stall = float(np.mean(found["main"]["first_use_seconds"]))
    return _card(main, draft, ON_CARD._replace(branches=found["branches"]), stall)


class Pace:
    """Seconds for each pass in turn."""

    def __init__(self, card, steps, change):
        self._card, self._steps, self._change = card, steps, change
        self._warm, self._width, self._owed = set(), 0, iter(())

    def __call__(self, rows):
        if rows != self._width:
            self._width, self._owed = rows, iter(self._change)
        seconds = self._card.step_seconds * (self._steps(rows) + next(self._owed, 0))
        seconds += self._card.stall * (min(rows, MAX_CHECK_ROWS + 1) not in self._warm)
        self._warm.add(min(rows, MAX_CHECK_ROWS + 1))
        return seconds
