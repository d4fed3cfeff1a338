"""On a card that replays a pass only from the third of a width on. The times are near an H200's."""

from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest

from outrider.decoding.auto import Auto
from outrider.decoding.planning.costs import SETTLED, Change, Streak
from outrider.decoding.planning.doze import Doze
from outrider.decoding.proposers.base import Setup
from outrider.decoding.proposers.draft import DraftProposer
from outrider.decoding.sampling import Sampler
from tests.support.runtime import opened, timed
from tests.support.simulation import (
    GREEDY,
    FakeClock,
    FakeDraft,
    FakeModel,
    decoder_of,
    fresh_text,
    peaked,
    simulate,
)

TEXT = fresh_text(430)
DENSE, MIXTURE, DRAFT = (0.013, 0.0002), (0.004, 0.0007), (0.0015, 0.0002)  # a step, and a row more
CHANGE = 0.005


class Recording:
    busy = 0.0

    def __init__(self, step, row, change=CHANGE, noise=0.3):
        self._costs, self._streak, self._random = (
            (step, row, change, noise),
            Streak(),
            np.random.default_rng(0),
        )

    def __call__(self, width):
        step, row, change, noise = self._costs
        unsettled = self._streak.add(width) < SETTLED
        return self.busy + step + row * (width - 1) + unsettled * change * self._random.lognormal(0, noise)


def card(main, agreement=0.7, text=TEXT, free_rewind=512, busy=(0, 0), **options):
    clock = FakeClock()
    big = FakeModel(
        lambda place: peaked(text[place % len(text)]),
        Recording(*main, **options),
        clock,
        free_rewind=free_rewind,
        jitter=0.01,
    )
    small = FakeDraft(text, lambda _: agreement, Recording(*DRAFT, **options), clock)
    big.offloaded = small.offloaded = True
    big.branches = 8 if free_rewind > 4 else 1
    big.cost.busy, small.cost.busy = busy
    decoder = decoder_of(big, small)
    big.cost.busy = small.cost.busy = 0
    del big.widths[:], small.widths[:]
    return decoder


def changes(model):
    return sum(one != other for one, other in pairwise(model.widths))


def seconds(main, speculation, count=400, **options):
    outcome = simulate(card(main, **options), TEXT[:30], count, speculation, capped=False)
    assert outcome.tokens[:count] == TEXT[30 : 30 + count]
    return outcome.seconds


def test_a_load_tells_a_change_from_the_cost_of_a_width():
    decoder = card(MIXTURE, noise=0)
    for timed_model, (step, row) in ((decoder.main, MIXTURE), (decoder.draft, DRAFT)):
        assert timed_model.costs.change == pytest.approx([CHANGE / step] * 2, rel=0.15)
        assert timed_model.costs.seconds(4, 0) == pytest.approx(step + 3 * row, rel=0.1)


def test_a_change_that_went_quickly_does_not_refute_the_curve():
    costs = card(MIXTURE, change=3 * CHANGE).main.costs
    assert not costs.observe(2, 0, 0.009, run=0)
    assert costs.observe(2, 0, 0.001)


@pytest.mark.parametrize("free_rewind", [512, 4], ids=["attention", "hybrid"])
def test_both_models_keep_to_one_width(free_rewind):
    decoder = card(DENSE, free_rewind=free_rewind)
    outcome = simulate(decoder, TEXT[:30], 400, "auto")
    assert outcome.tokens == TEXT[30:]
    assert len(outcome.steps) < 200
    assert changes(decoder.main.model) <= 4 and changes(decoder.draft.model) <= 4
    padded = [len(each.tokens) + each.padding for step in outcome.steps if (each := step.proposal).padding]
    assert decoder.main.model.branches > 1 or 0 < max(padded) <= free_rewind


def test_a_fixed_length_holds_the_draft_at_one_token():
    decoder = card(DENSE)
    simulate(decoder, TEXT[:30], 200, 5)
    assert set(decoder.draft.model.widths[1:]) == {1}


def test_where_a_change_is_free_the_widths_follow_the_guesses():
    decoder = card(MIXTURE, 0.9, change=0)
    simulate(decoder, TEXT[:30], 400, "auto")
    assert changes(decoder.main.model) > 10 and changes(decoder.draft.model) > 10


def test_auto_is_as_fast_as_the_best_fixed_length():
    assert seconds(DENSE, "auto") < 1.03 * min(seconds(DENSE, length) for length in (2, 3, 5, 7))


@pytest.mark.parametrize("count", [15, 60, 400])
@pytest.mark.parametrize("agreement", [0.3, 0.7])
def test_a_draft_that_cannot_repay_the_changes_costs_next_to_nothing(count, agreement):
    auto, off = (seconds(MIXTURE, each, count, agreement=agreement, noise=0) for each in ("auto", "off"))
    assert auto < 1.02 * off


@pytest.mark.parametrize("main", [DENSE, MIXTURE], ids=["dense", "mixture"])
@pytest.mark.parametrize("busy", [(0.3, 0), (0, 0.1), (0.02, 0.02)], ids=["main", "draft", "both a little"])
def test_a_busy_load_hides_the_cost_of_a_change_only_until_the_second_answer(main, busy):
    def second_answer(decoder):
        simulate(decoder, TEXT[:30], 150, "auto", isolated=True)
        return simulate(decoder, TEXT[:30], 400, "auto", isolated=True).seconds

    assert second_answer(card(main, busy=busy)) < 1.05 * second_answer(card(main))


@pytest.mark.parametrize("busy", [0, 0.1])
def test_a_draft_is_timed_again_only_once_and_only_after_a_stall(busy):
    decoder, timings = card(DENSE, busy=(0, busy)), []
    for _ in range(3):
        timings.append(decoder.draft.costs.timed_step)
        simulate(decoder, TEXT[:30], 150, "auto", isolated=True)
    assert timings[0] == timings[1] and (timings[2] == timings[0]) == (not busy)
    assert decoder.draft.costs.timed_step == timings[2] < 2 * DRAFT[0]


def test_a_timing_that_stop_cuts_short_is_made_again():
    decoder = card(DENSE, busy=(0, 0.1))
    simulate(decoder, TEXT[:30], 150, "auto", isolated=True)
    small, stalled = decoder.draft.model, decoder.draft.costs.timed_step
    cost, small.cost = small.cost, Mock(side_effect=[DRAFT[0]] * 5 + [InterruptedError])
    with pytest.raises(InterruptedError):
        simulate(decoder, TEXT[:30], 150, "auto", isolated=True)
    assert decoder.draft.costs.timed_step == stalled
    small.cost = cost
    simulate(decoder, TEXT[:30], 150, "auto", isolated=True)
    assert decoder.draft.costs.timed_step < 2 * DRAFT[0] and decoder.draft.costs.change.is_dear


def test_plain_steps_are_seldom_planned_and_a_long_copy_is_still_found(monkeypatch):
    planned, plan = [], Auto._planned
    monkeypatch.setattr(Auto, "_planned", lambda *all: planned.append(len(all[1])) or plan(*all))
    text = TEXT[:230] + TEXT[:200]
    outcome = simulate(card(MIXTURE, 0.3, text), text[:30], 400, "auto")
    assert outcome.tokens == text[30:]
    assert sum(place < 230 for place in planned) < 15

    monkeypatch.setattr(Doze, "planned", lambda *_: None)
    awake = simulate(card(MIXTURE, 0.3, text), text[:30], 400, "auto")
    assert len(outcome.steps) - 5 <= len(awake.steps) < 240


@pytest.mark.parametrize("fixed_length", [None, 5], ids=["two at a time", "one at a time"])
def test_a_real_draft_guesses_the_same_at_a_held_width(tiny_main, tiny_draft, fixed_length):
    def guesses(change):
        clock, text, found = FakeClock(), list(range(261, 301)), []
        with opened(tiny_main) as big, opened(tiny_draft) as small:
            small.offloaded = True
            main, draft = (timed(each, lambda width: 0.01 + width / 1000, clock) for each in (big, small))
            draft.costs.expect_change(change)
            setup = Setup(main, draft, Sampler(GREEDY, 0), clock, text, fixed_length=fixed_length)
            proposer = DraftProposer(draft, setup)
            for new, ahead in ((0, 0), (1, 0), (2, 3), (5, 1), (1, 4), (30, 0)):
                text += range(270, 270 + new)
                proposer.cost(text)
                proposer.hint(big.read(text[len(big.tokens) : -1]))
                found += proposer.propose_along(text, len(text), text[5 : 5 + ahead])
            return [each[0].token for each in found], len(proposer._passes)

    (held, more), (free, fewer) = guesses(Change(3, 3)), guesses(Change(0, 0))
    assert held == free and more > fewer
