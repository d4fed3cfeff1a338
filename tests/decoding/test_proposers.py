"""The proposer protocol, as the author of a new proposer meets it."""

import numpy as np
import pytest

from outrider.decoding.decoder import Decoder
from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.proposers.base import Candidate, Drafter
from outrider.decoding.proposers.constrained import ConstrainedProposer
from outrider.decoding.proposers.draft import DraftProposer
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.decoding.records import Activity, Origin
from outrider.decoding.sampling import Sampler
from outrider.errors import OutOfMemoryError
from tests.support.runtime import opened, paced_decoder, paced_draft, tokens_of, told
from tests.support.simulation import CURVES, GREEDY, FakeClock, fresh_text, run, simulate, writing
from tests.support.tiny import FIRST_WORD, VOCABULARY_SIZE, write_tiny

TEXT = fresh_text(330)


class Made(Drafter):
    """Its feature has no starting weight. Each pass takes `seconds`."""

    def __init__(self, guess, clock, seconds, is_block=False, depth=31):
        self._guess, self._clock, self._seconds, self.is_block, self.depth = (
            guess,
            clock,
            seconds,
            is_block,
            depth,
        )

    def passes(self, text, known):
        return [] if self.is_block and len(text) > known else [1]

    def propose(self, text, known):
        self._clock.now += self._seconds * len(self.passes(text, known))
        return [Candidate(self._guess(text), ("draft", "made"))]

    def start(self, *_):
        pass

    prefill = clear = start


def steps_with(guess, curve, seconds, **options):
    plain = writing(TEXT, CURVES[curve])
    clock = plain.main.clock
    draft = TimedDrafter(Made(guess, clock, seconds, **options), told(lambda _: seconds), clock)
    outcome = simulate(Decoder(plain.main, plain.costs, draft, clock), TEXT[:30], 300, "auto")
    assert outcome.tokens == TEXT[30:]
    return outcome.steps


def test_a_new_drafter_needs_no_change_to_the_planner():
    assert len(steps_with(lambda text: TEXT[len(text)], "flat", 0.002)) < 60


def test_a_drafter_that_is_never_right_stops_being_verified():
    steps = steps_with(lambda _: 0, "steep", 0.002)
    assert sum(len(step.proposal.tokens) for step in steps) < len(steps) / 20


def test_a_block_head_is_asked_for_its_whole_block():
    def mean_length(is_block):
        steps = steps_with(
            lambda text: TEXT[len(text)] * bool(len(text) % 5), "flat", 0.012, is_block=is_block, depth=7
        )
        assert max(len(step.proposal.tokens) for step in steps) <= 7
        return np.mean([len(step.proposal.tokens) for step in steps])

    assert mean_length(is_block=True) > 6 > 5 > mean_length(is_block=False)


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_a_drafter_with_taps_sees_the_hidden_row_of_every_token_that_is_kept(tmp_path, architecture):
    tokens, rows, taps, clock = [], [], (0, 1), FakeClock()

    def observe(seen, text):
        assert seen.start <= len(tokens)
        tokens[seen.start :], rows[seen.start :] = seen.tokens, seen.hidden

    prompt = np.random.default_rng(0).integers(FIRST_WORD, VOCABULARY_SIZE, 700).tolist()  # several passes
    path, noisy = (write_tiny(tmp_path / f"{noise}.gguf", architecture, noise=noise) for noise in (0, 0.1))
    with opened(path, snapshots=4) as main, opened(noisy) as small, opened(path) as fresh:
        draft = paced_draft(small, main, clock)
        draft.drafter.taps, draft.drafter.observe = taps, observe
        steps = list(paced_decoder(main, draft, clock).answer(prompt, Sampler(GREEDY, 0), "auto", (), 200))
        assert any(0 < len(step.accepted) < len(step.proposal.tokens) for step in steps)
        assert tokens == (prompt + tokens_of(steps))[:-1]
        fresh.tap(taps)
        expected = []
        fresh.read(tokens, on_pass=lambda width: expected.extend(fresh.hidden(taps, range(width))))
    assert np.abs(np.array(rows) - expected).max() < 0.05 < np.abs(np.array(rows[1:]) - expected[:-1]).mean()


def test_a_measured_answer_neither_uses_nor_changes_what_was_learnt():
    decoder = writing(TEXT, CURVES["flat"], lambda _: 0.3)
    fresh = decoder.acceptance.chance(("draft",))
    simulate(decoder, TEXT[:30], 200, "auto")
    learnt = decoder.acceptance.chance(("draft",))
    measured = simulate(decoder, TEXT[:30], 200, "auto", isolated=True)
    assert decoder.acceptance.chance(("draft",)) == learnt != fresh
    assert Origin.DRAFT in measured.steps[1].proposal.origins


@pytest.mark.parametrize("speculation", ["auto", 3])
def test_a_draft_that_cannot_run_does_not_end_the_answer(monkeypatch, speculation):
    def failing(self, text, known, working=DraftProposer.propose):
        if len(text) > max(60, known):  # in the middle of a round
            raise OutOfMemoryError("no room")
        return working(self, text, known)

    monkeypatch.setattr(DraftProposer, "propose", failing)
    steps = run(TEXT, 30, speculation, CURVES["flat"], lambda _: 0.9).steps  # checks the text
    assert steps[-1].proposal.activity == Activity.DRAFT_FAILED


@pytest.mark.parametrize(("allowed", "guessed"), [(None, [3]), ([3, 4], [3]), ([4, 5], []), ([5], [5])])
def test_a_constraint_lets_a_copy_pass_or_forbids_it_or_forces_a_token(allowed, guessed):
    class Grammar:
        def for_guess(self, text):
            return allowed and np.isin(np.arange(9), allowed)

    text = [1, 2, 3, 1, 2]
    assert [
        each.token for each in ConstrainedProposer(NgramProposer(text), Grammar()).propose(text, 5)
    ] == guessed
