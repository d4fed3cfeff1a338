import math

import numpy as np
import pytest

from outrider.decoding.proposers.correction import WEIGHTS, Correction
from tests.support.simulation import CURVES, fresh_text, peaked, simulate, writing

RANKING = [3, 5, 7], [0.5, 0.3, 0.1]


def correction(**raised):
    main, found = np.zeros(10, np.float32), Correction(10)
    for token, logit in raised.items():
        main[int(token[1:])] = logit
    found.start(main)
    found.compare(draft := np.full(10, 20, np.float32))
    draft[:] = np.nan  # as the next pass may leave it
    return found


def test_a_token_that_the_main_model_rated_higher_moves_up_and_less_so_further_on():
    found = correction(t5=2.5)
    tokens, shares = found.applied(RANKING, 0)
    assert tokens == [5, 3, 7] and sum(shares) == pytest.approx(0.9)
    assert found.applied(RANKING, 2)[0] == [3, 5, 7]
    assert found.applied(RANKING, 2)[1][1] > found.applied(RANKING, 3)[1][1] > 0.3
    assert found.applied(RANKING, len(WEIGHTS)) == found.applied(RANKING, -1) == RANKING


def test_a_difference_counts_a_little_in_later_rounds_and_fades():
    found, shares = correction(t5=4), []
    for _ in range(3):
        found.remember()
        found.remember()  # as on the processor, which has no time to fill
        found.start(np.zeros(10, np.float32))
        found.compare(np.zeros(10, np.float32))
        shares.append(found.applied(RANKING, 0)[1][1])
    assert 0.36 > shares[0] > shares[1] > shares[2] > 0.31


def test_a_token_that_both_models_mask_disturbs_no_other(recwarn):
    found, row = Correction(9), peaked(0, -math.inf, 10)
    for _ in range(2):
        found.start(row + peaked(5, 3, 10))
        found.compare(row)
        found.remember()
    assert found.applied(RANKING, 0)[0] == [5, 3, 7] and not recwarn


def test_a_draft_that_agrees_keeps_the_pick_that_its_noise_made():
    tokens, shares = correction().applied(([7, 3, 5], [0.1, 0.5, 0.3]), 0)
    assert tokens == [7, 3, 5] and shares == pytest.approx([0.1, 0.5, 0.3])


@pytest.mark.parametrize("logit", [math.nan, math.inf])
@pytest.mark.parametrize("token", ["t3", "t7"])
def test_a_broken_logit_changes_nothing(token, logit):
    assert correction(**{token: logit}).applied(RANKING, 0) == RANKING


def test_a_token_that_the_main_model_suppresses_goes_last():
    assert correction(t3=-math.inf).applied(RANKING, 0)[0] == [5, 7, 3]


@pytest.mark.parametrize(
    ("free_rewind", "foresight", "helps"), [(512, 12, True), (512, 0, False), (0, 12, False)]
)
def test_a_main_model_that_knows_what_comes_lifts_a_poor_draft(free_rewind, foresight, helps):
    text = fresh_text(200)
    decoder = writing(text, CURVES["flat"], lambda _: 0.3)
    decoder.draft.model.free_rewind = free_rewind
    decoder.main.model.row = lambda place: peaked(text[place]) + peaked(text[place + 1], foresight)
    outcome = simulate(decoder, text[:30], 150, "auto")
    assert outcome.tokens == text[30:180]
    firsts = [bool(step.accepted) for step in outcome.steps if step.proposal.tokens]
    assert np.mean(firsts) > 0.9 if helps else np.mean(firsts) < 0.5
