"""On a card that replays a pass only from the third of a width on. The times are near an H200's."""

from itertools import pairwise

import numpy as np
import pytest

from outrider.decoding.model import ON_CARD
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.decoding.sampling import Sampler
from tests.support.runtime import opened, paced_draft
from tests.support.simulation import (
    GREEDY,
    FakeClock,
    FakeModel,
    decoder_of,
    draft_rows,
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
        self._costs, self._widths, self._random = (step, row, change, noise), [0, 0], np.random.default_rng(0)

    def __call__(self, width):
        step, row, change, noise = self._costs
        unsettled, self._widths = self._widths != [width, width], [self._widths[1], width]
        return self.busy + step + row * (width - 1) + unsettled * change * self._random.lognormal(0, noise)


def card(main, agreement=0.7, text=TEXT, free_rewind=512, busy=(0, 0), **options):
    clock, cost = FakeClock(), Recording(*main, **options)
    big = FakeModel(
        lambda at: peaked(text[at % len(text)]), cost, clock, free_rewind=free_rewind, jitter=0.01
    )
    small = FakeModel(draft_rows(text, lambda _: agreement), Recording(*DRAFT, **options), clock)
    big.traits, small.traits = ON_CARD._replace(branches=8 if free_rewind > 4 else 1), ON_CARD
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
    for costs, (step, row) in ((decoder.costs, MIXTURE), (decoder.draft.costs, DRAFT)):
        assert costs.switch == pytest.approx(2 * CHANGE, rel=0.15)
        assert costs.seconds(4) == pytest.approx(step + 3 * row, rel=0.15)


@pytest.mark.parametrize("free_rewind", [512, 4], ids=["attention", "hybrid"])
def test_both_models_seldom_change_their_width(free_rewind):
    decoder = card(DENSE, free_rewind=free_rewind)
    outcome = simulate(decoder, TEXT[:30], 400, "auto")
    assert outcome.tokens == TEXT[30:]
    assert len(outcome.steps) < 200
    assert max(changes(decoder.main), changes(decoder.draft.drafter.model)) < len(outcome.steps) / 10
    padded = [len(each.tokens) + each.padding for step in outcome.steps if (each := step.proposal).padding]
    assert decoder.main.traits.branches > 1 or 0 < max(padded) <= free_rewind


def test_a_fixed_length_holds_the_draft_at_one_token():
    decoder = card(DENSE)
    simulate(decoder, TEXT[:30], 200, 5)
    assert set(decoder.draft.drafter.model.widths[1:]) == {1}


def test_where_a_change_is_free_the_widths_follow_the_guesses():
    decoder = card(MIXTURE, 0.9, change=0)
    simulate(decoder, TEXT[:30], 400, "auto")
    assert changes(decoder.main) > 10 and changes(decoder.draft.drafter.model) > 10


def test_auto_is_about_as_fast_as_the_best_fixed_length():
    assert seconds(DENSE, "auto") < 1.05 * min(seconds(DENSE, length) for length in (2, 3, 5, 7))


@pytest.mark.parametrize("count", [15, 60, 400])
@pytest.mark.parametrize("agreement", [0.3, 0.7])
def test_a_draft_that_cannot_repay_the_changes_costs_next_to_nothing(count, agreement):
    auto, off = (seconds(MIXTURE, each, count, agreement=agreement, noise=0) for each in ("auto", "off"))
    assert 0.97 * auto < off


@pytest.mark.parametrize("main", [DENSE, MIXTURE], ids=["dense", "mixture"])
@pytest.mark.parametrize("busy", [(0.3, 0), (0, 0.1)], ids=["main", "draft"])
def test_a_card_that_was_busy_as_it_was_timed_is_not_misjudged_for_long(main, busy):
    def later_answer(decoder):
        for _ in range(2):
            simulate(decoder, TEXT[:30], 400, "auto", isolated=True)
        return simulate(decoder, TEXT[:30], 400, "auto", isolated=True).seconds

    assert later_answer(card(main, busy=busy)) < 1.1 * later_answer(card(main))


def test_a_quick_card_does_not_wait_for_the_plan_of_a_plain_step_and_a_long_copy_is_still_found(monkeypatch):
    text, propose, waited = TEXT[:230] + TEXT[:200], NgramProposer.propose, []
    decoder = card(MIXTURE, 0.3, text)

    def noted(self, text, known):
        waited.extend([known] * (len(decoder.main.tokens) < known))  # no pass has taken the last token yet
        return propose(self, text, known)

    monkeypatch.setattr(NgramProposer, "propose", noted)
    outcome = simulate(decoder, text[:30], 400, "auto")
    assert outcome.tokens == text[30:]
    assert sum(known < 230 for known in waited) < 25 and len(outcome.steps) < 240


def test_a_real_draft_guesses_the_same_a_token_at_a_time(tiny_main, tiny_draft):
    def guesses(switch):
        text, found = list(range(261, 301)), []
        with opened(tiny_main) as big, opened(tiny_draft) as small:
            draft = paced_draft(small, big, clock := FakeClock())
            draft.costs.switch = switch
            draft.start(Sampler(GREEDY, 0), None)
            for new in (0, 1, 2, 5, 1, 30):
                text += range(270, 270 + new)
                found.append(draft.propose(text, len(text))[0].token)
            return found, clock()

    (held, longer), (free, shorter) = guesses(0.02), guesses(0)
    assert held == free and longer > shorter
