from statistics import median, mode

import pytest

from outrider.decoding.model import ON_CARD, ON_CPU
from outrider.decoding.records import Activity, Origin
from outrider.decoding.sampling import Sampler
from tests.support.simulation import CURVES, GREEDY, fresh_text, run, simulate, small_draft, writing

TEXT = fresh_text(630)


def lengths(steps):
    return [len(step.proposal.tokens) for step in steps]


def rounds_from(outcome, position, prompt_length):
    for index, step in enumerate(outcome.steps):
        prompt_length += len(step.tokens)
        if prompt_length >= position:
            return outcome.steps[index + 1 :]
    raise AssertionError("the answer is too short")


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("agreement", [0.3, 0.7, 0.95])
def test_comes_near_the_best_fixed_length(curve, agreement):
    """Over several answers: in one, luck alone can favour a fixed length by more than that."""
    cost = CURVES[curve]

    def expected(length):
        return (cost(length + 1) + length * small_draft(1)) / sum(agreement**n for n in range(length + 1))

    def seconds(speculation):
        answers = (
            run(TEXT, 30, speculation, cost, lambda _: agreement, draw=n + 1, seed=n) for n in range(3)
        )
        return sum(answer.seconds for answer in answers)

    assert seconds("auto") <= 1.1 * seconds(min(range(16), key=expected))


@pytest.mark.parametrize("curve", CURVES)
def test_rests_the_draft_in_a_hard_passage_and_takes_it_up_again(curve):
    outcome = run(fresh_text(900), 30, "auto", CURVES[curve], lambda at: 0.0 if 230 <= at < 430 else 0.97)
    hard, easy_again = rounds_from(outcome, 230, 30)[50:150], rounds_from(outcome, 650, 30)
    assert median(lengths(outcome.steps[:20])) >= 1
    assert median(lengths(hard)) == 0
    assert mode(step.proposal.activity for step in hard) is Activity.TOO_FEW_KEPT
    assert median(lengths(easy_again)) >= 2


@pytest.mark.parametrize("curve", CURVES)
def test_a_useless_draft_costs_even_the_first_answer_little(curve):
    def seconds(speculation):
        return run(TEXT[:146], 50, speculation, CURVES[curve], lambda _: 0.0).seconds

    assert seconds("auto") < 1.15 * seconds(0)


def test_rests_a_draft_that_is_as_slow_as_the_main_model():
    outcome = run(TEXT, 30, "auto", CURVES["steep"], lambda _: 1.0, draft_cost=CURVES["steep"])
    assert sum(step.proposal.draft_seconds for step in outcome.steps) < 0.005 * outcome.seconds  # retries
    assert outcome.steps[-1].proposal.activity is Activity.DRAFT_TOO_SLOW


def test_says_when_checking_is_what_costs_too_much():
    outcome = run(TEXT[:130], 30, "auto", lambda width: 0.04 * width, lambda _: 0.9)
    assert outcome.steps[-1].proposal.activity is Activity.CHECK_TOO_COSTLY


def cost_of(outcome, cost):
    """Against plain decoding."""
    return outcome.seconds / (cost(1) * (len(outcome.tokens) - 1))


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("prompt", "answer"), [(700, 50), (700, 20), (3000, 30), (70, 25)])
def test_an_answer_that_ends_early_has_lost_little(curve, prompt, answer):
    outcome = run(fresh_text(prompt + answer), prompt, "auto", CURVES[curve], lambda _: 0.8, capped=False)
    assert cost_of(outcome, CURVES[curve]) < 1.15


def test_the_draft_reads_a_long_prompt_once_the_answer_is_long_and_in_slices():
    text = fresh_text(3000)
    steps = run(text, 2000, "auto", CURVES["flat"], lambda _: 0.9, capped=False).steps
    activities = [step.proposal.draft_activity for step in steps[1:]]
    assert list(dict.fromkeys(activities))[:3] == [
        Activity.DRAFT_READ_TOO_COSTLY,
        Activity.DRAFT_READING,
        Activity.DRAFTING,
    ]
    assert max(step.proposal.draft_seconds for step in steps) < 0.5


def test_a_draft_that_read_ahead_guesses_from_the_first_round():
    text = fresh_text(3020)
    decoder = writing(text, CURVES["flat"], lambda _: 0.9, draft_cost=lambda width: 0.002 + 0.002 * width)
    unread = simulate(decoder, text[:3000], 5, "auto").steps[1]
    assert unread.proposal.draft_activity is Activity.DRAFT_READ_TOO_COSTLY
    assert decoder.read_ahead(text[:2995]) == 2994
    assert Origin.DRAFT in simulate(decoder, text[:3000], 20, "auto").steps[1].origins


def test_a_sure_copy_is_followed_far_even_where_rows_are_dear():
    outcome = run(TEXT[:300] * 2, 300, "auto", CURVES["stepped"])
    assert median(lengths(rounds_from(outcome, 420, 300)[:5])) >= 15


def test_copies_come_from_an_earlier_version_of_the_answer():
    def passes(*extra_texts):
        decoder = writing(TEXT, CURVES["flat"], lambda _: 0.5)
        outcome = simulate(decoder, TEXT[:30], 300, "auto", extra_texts=extra_texts)
        assert outcome.tokens == TEXT[30:330]
        return len(outcome.steps)

    edited = [*TEXT[30:150], 1, 2, 3, *TEXT[155:330]]
    assert passes(fresh_text(100, seed=5), edited) < 30 and passes() > 100


def test_the_draft_is_not_blamed_while_copies_do_its_work():
    late = run(TEXT[:300] * 2, 300, "auto", CURVES["flat"], lambda _: 0.9).steps[-5].proposal
    assert (late.activity, late.draft_activity) == (Activity.COPYING, Activity.COPIES_SUFFICE)
    assert run(TEXT[:60] * 2, 60, "auto", CURVES["flat"]).steps[-1].proposal.draft_activity is None


@pytest.mark.parametrize(("curve", "pays"), [("flat", True), ("steep", False)])
def test_runners_up_become_leaves_only_where_rows_are_cheap(curve, pays):
    def outcome(branches):
        decoder = writing(TEXT, CURVES[curve], lambda _: 0.6)
        decoder.main.traits = ON_CPU._replace(branches=branches)
        return simulate(decoder, TEXT[:30], 400, "auto")

    chains, trees = outcome(1), outcome(8)
    assert trees.tokens == chains.tokens
    assert trees.seconds < (0.9 if pays else 1.02) * chains.seconds
    assert (sum(step.proposal.leaves for step in trees.steps) > len(trees.steps)) == pays


def test_copies_work_with_no_draft():
    text = TEXT[:300] * 2
    outcome = run(text, 300, "auto", CURVES["flat"])
    assert {origin for step in outcome.steps for origin in step.proposal.origins} == {Origin.COPY}
    assert len(outcome.steps) < 20


def test_pads_a_chain_to_a_cheaper_width():
    # The answer's limit leaves room for two guesses, and on this curve four rows cost less than three.
    text = TEXT[:100] + TEXT[:100]
    proposal = run(text[:154], 150, "auto", CURVES["stepped"]).steps[1].proposal
    assert (len(proposal.tokens), proposal.padding) == (2, 1)


def test_counts_the_replay_that_a_recurrent_cache_needs():
    def outcome(speculation, free_rewind):
        return run(TEXT, 30, speculation, lambda n: 0.03 + 0.01 * n, lambda _: 0.6, free_rewind=free_rewind)

    assert sum(lengths(outcome("auto", 0).steps)) < 0.8 * sum(lengths(outcome("auto", 512).steps))
    assert outcome("auto", 0).seconds <= 1.05 * min(outcome(length, 0).seconds for length in range(4))


def test_a_guess_that_the_answer_ends_takes_no_row_and_ends_the_drafting():
    decoder = writing(TEXT, CURVES["flat"], lambda _: 1.0)
    steps = list(decoder.answer(TEXT[:30], Sampler(GREEDY, 0), "auto", {TEXT[100]}))
    assert steps[-1].stop == "end" and sum(len(step.accepted) for step in steps) > 50
    assert not set(TEXT[100:110]) & {token for step in steps for token in step.proposal.tokens}
    assert TEXT[100] not in decoder.draft.drafter.model.tokens


def test_a_draft_whose_runners_up_are_wrong_too_rests_where_rows_are_cheap():
    decoder = writing(TEXT, CURVES["flat"], lambda position: 0.9 if position < 60 else 0.0)
    decoder.main.traits = ON_CARD
    steps = simulate(decoder, TEXT[:30], 300, "auto").steps
    assert sum(step.proposal.draft_activity is Activity.DRAFTING for step in steps[-150:]) < 75
