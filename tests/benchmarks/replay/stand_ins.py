"""The shipped decoder over recorded logits. Verifying is exact, so only the time has to be simulated."""

import numpy as np

from outrider.decoding.planner.acceptance import Acceptance
from outrider.settings import MAX_CHECK_ROWS
from tests.benchmarks.replay.cards import Pace
from tests.benchmarks.replay.recording import Recorded
from tests.support.simulation import FakeClock, FakeModel, OwnTimeClock, decoder_of


class ReplayedMain(FakeModel):
    """Only rows on the answer's own path are ever read, so those stand in for all."""

    trace = None  # while it is timed at its load

    def logits(self, positions):
        if not (trace := self.trace):
            return None
        return [trace.logits[min(each - len(trace.prompt), len(trace.answer))] for each in positions]


class ReplayedDraft(FakeModel):
    """Off the answer's path, its best tokens stand out from a floor."""

    def __init__(self, cost, main, draft):
        super().__init__(None, cost, main.clock, draft.vocabulary_size, jitter=0)
        self._main, self._draft = main, draft
        # A slope, because equal logits are slow to rank.
        self._floor = np.linspace(-100, -90, draft.vocabulary_size, dtype=np.float32)
        self._rows = np.empty((MAX_CHECK_ROWS, draft.vocabulary_size), np.float32)

    def logits(self, positions):
        for row, position in zip(self._rows, positions if self._main.trace else (), strict=False):
            self._fill(row, self.tokens[:position], self._main.trace)
        return self._rows[: len(positions)]

    def _fill(self, row, text, trace):
        written = len(text) - len(trace.prompt)
        if written >= 0 and text == trace.prompt + trace.answer[:written]:
            row[:] = self._draft.logits(trace)[written]
        else:
            ids, logits = self._draft.top(text)
            row[:] = self._floor
            row[ids] = logits


def answer_seconds(card, traces, draft, speculation="auto", read_ahead=False, own_time=True):
    """What each answer takes after its first token. Auto is not told how long it will be."""
    clock = OwnTimeClock() if own_time else FakeClock()
    main = ReplayedMain(None, Pace(card, card.main, card.change), clock, draft.vocabulary_size, jitter=0)
    small = ReplayedDraft(Pace(card, card.draft, card.draft_change), main, draft)
    main.traits, small.traits = card.traits, card.traits._replace(branches=1)
    decoder = decoder_of(main, small)
    for trace in traces:
        decoder.acceptance, main.trace = Acceptance(), trace
        main.rewind(0)
        small.rewind(0)
        if read_ahead:
            decoder.read_ahead(trace.prompt)
        steps = decoder.answer(
            trace.prompt, Recorded(trace), speculation, trace.end_tokens, piece=draft.piece
        )
        times = [clock() for _ in steps]
        yield times[-1] - times[0]
