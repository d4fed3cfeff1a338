"""The shipped Auto on made-up clocks. Verifying is exact, so only the time has to be simulated."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outrider.decoding.planning.costs import SETTLED, Change, Streak
from outrider.decoding.planning.odds import Odds
from outrider.engine.child.resident import BRANCHES_ON_A_CARD
from outrider.fit.estimate.curves import Curve, curves
from outrider.settings import MAX_CHECK_ROWS
from tests.benchmarks.replay.recording import Recorded
from tests.support.simulation import FakeClock, FakeModel, decoder_of

_BULK_ROWS = 128
_FREE = Change(0.0, 0.0)
_LEAST_SEEN = 8  # tokens at the prompt's end, which a draft never skips


@dataclass(frozen=True)
class Card:
    curve: Callable[[int], float]  # a pass of the main model, in plain steps
    draft_step: float  # assumed, in plain steps
    draft_curve: Callable[[int], float] = lambda rows: 1 + 0.02 * (rows - 1)  # in draft steps
    step_seconds: float = 0.038
    branches: int = BRANCHES_ON_A_CARD
    change: Change = _FREE
    draft_change: Change = _FREE  # in the main model's steps too
    stall: float = 0.0  # seconds added to the first pass of each width

    def main(self, rows):
        return self.curve(min(rows, MAX_CHECK_ROWS)) * max(1, rows / _BULK_ROWS)

    def draft(self, rows):
        return self.draft_step * self.draft_curve(rows)

    def plain(self, trace):
        """The steps of an answer with no guesses, whose width changes once, after the prompt."""
        return len(trace.answer) + sum(self.change[: len(trace.answer)])


_DRAFT_STEPS = {"cuda-dense": 0.08, "spark-dense": 0.08, "mac-dense": 0.12, "cuda-moe": 0.30}
CARDS = {name: Card(curves()[name].cost, step) for name, step in _DRAFT_STEPS.items()}
PROCESSOR = {
    "cpu-dense": Card(curves()["cpu-dense"].cost, 0.1, lambda rows: 0.88 + 0.12 * rows, 0.05, branches=1)
}


def measured(path):
    """The card in a file of `tests.benchmarks.card`."""
    found = json.loads(path.read_bytes())
    main, draft = found["main"], found["draft"]
    step, draft_step = main["seconds"][0], draft["seconds"][0]

    def curve(model):
        steps = tuple(each / model["seconds"][0] for each in model["seconds"])
        return Curve(tuple(model["rows"]), steps, "", "").cost

    def change(model):
        return Change(
            *(max(model.get(key, 0), 0) / step for key in ("change_seconds", "second_pass_seconds"))
        )

    return Card(
        curve(main),
        draft_step / step,
        curve(draft),
        step,
        found["branches"],
        change(main),
        change(draft),
        float(np.mean(main["first_use_seconds"])),
    )


class Pace:
    """Seconds for each pass in turn."""

    def __init__(self, card, steps, change):
        self._card, self._steps, self._change = card, steps, change
        self._warm, self._streak = set(), Streak()

    def __call__(self, rows):
        run = self._streak.add(rows)
        seconds = self._card.step_seconds * (self._steps(rows) + (self._change[run] if run < SETTLED else 0))
        seconds += self._card.stall * (min(rows, MAX_CHECK_ROWS + 1) not in self._warm)
        self._warm.add(min(rows, MAX_CHECK_ROWS + 1))
        return seconds


class ReplayedMain(FakeModel):
    """Auto reads only rows on the answer's own path, so those stand in for all."""

    trace = None  # while it is timed at its load

    def logits(self, positions):
        if not (trace := self.trace):
            return None
        return [trace.rows[min(each - len(trace.prompt), len(trace.answer))] for each in positions]


class ReplayedDraft(FakeModel):
    """Its best tokens stand out from a floor. The row that is compared with the main model's is whole."""

    def __init__(self, cost, main, draft):
        super().__init__(None, cost, main.clock, draft.vocabulary_size, jitter=0)
        self._main, self._draft = main, draft
        # A slope, because equal logits are slow to rank.
        self._floor = np.linspace(-100, -90, draft.vocabulary_size, dtype=np.float32)
        self._rows, self._raised = np.tile(self._floor, (MAX_CHECK_ROWS, 1)), []

    def logits(self, positions):
        for row, ids in enumerate(self._raised):
            self._rows[row, ids] = self._floor[ids]
        found = [self._row(position) for position in positions] if self._main.trace else []
        for row, (ids, logits) in enumerate(found):
            self._rows[row, ids] = logits
        self._raised = [ids for ids, _ in found]
        return self._rows[: len(positions)]

    def _row(self, position):
        trace, verified, text = self._main.trace, self._main.tokens, self.tokens[:position]
        written = len(verified) - len(trace.prompt)
        tail = min(written + _LEAST_SEEN, position)
        if written >= 0 and text[-tail:] == verified[-tail:]:  # it may have skipped some of the prompt
            return slice(None), self._draft.rows(text[: position - written], trace.answer)[written]
        return self._draft.top(text)


def auto_steps(card, traces, draft, speculation="auto", read_ahead=False):
    """What each answer costs after its first token, in plain steps. Auto is not told how long it will be."""
    clock = FakeClock()
    main = ReplayedMain(None, Pace(card, card.main, card.change), clock, draft.vocabulary_size, jitter=0)
    small = ReplayedDraft(Pace(card, card.draft, card.draft_change), main, draft)
    main.branches = card.branches
    main.offloaded = small.offloaded = card.branches > 1
    decoder = decoder_of(main, small)
    for trace in traces:
        decoder.odds, main.trace = Odds(), trace
        main.rewind(0)
        small.rewind(0)
        if read_ahead:
            decoder.read_ahead(trace.prompt)
        steps = decoder.answer(
            trace.prompt, Recorded(trace), speculation, trace.end_tokens, piece=draft.piece
        )
        times = [clock() for _ in steps]
        yield (times[-1] - times[0]) / card.step_seconds
