"""The proposer protocol, as the author of a new proposer meets it."""

import numpy as np
import pytest

from outrider.decoding.planning.acceptance import Candidate
from outrider.decoding.planning.odds import DRAFT
from outrider.decoding.planning.prices import DraftCost
from outrider.decoding.proposers import PROPOSERS
from outrider.decoding.proposers.base import ModelProposer, Proposer
from outrider.decoding.proposers.draft import DraftProposer
from outrider.decoding.records import Activity, Origin
from outrider.errors import OutOfMemoryError
from tests.support.runtime import opened, steps_of, tokens_of
from tests.support.simulation import CURVES, fresh_text, run, simulate, writing
from tests.support.tiny import FIRST_WORD, VOCABULARY_SIZE, write_tiny

TEXT = fresh_text(330)


@pytest.fixture
def register():
    before = list(PROPOSERS)
    yield PROPOSERS.append
    PROPOSERS[:] = before


class Counting(Proposer):
    def propose(self, text, known):
        return [Candidate(text[-1] + 1, (("counting", 0),))]


def test_a_new_proposer_is_one_class_and_one_line(register):
    text = list(range(300))
    assert len(run(text, 10, "auto", CURVES["flat"]).steps) == 290
    register(Counting)
    assert len(run(text, 10, "auto", CURVES["flat"]).steps) < 40


def test_a_proposer_that_is_never_right_stops_being_verified(register):
    register(Counting)
    steps = run(TEXT, 30, "auto", CURVES["steep"]).steps
    assert not any(step.proposal.tokens for step in steps[30:])


def test_a_block_head_is_asked_for_its_whole_block(register):
    def mean_length(further):
        class Head(ModelProposer):
            def propose_along(self, text, known, ahead):
                token = TEXT[len(text)] if len(text) % 5 else 0
                return [[Candidate(token, (DRAFT, ("confidence", 4)))]]

            def cost(self, text):
                return DraftCost(0.018, further, 0, backlog=1, debt=0, bulk=0, depth=7)

            def catch_up(self, text, count, on_progress=None):
                raise AssertionError("it has no backlog")

            def end_round(self):
                return 0.018

        register(Head)
        lengths = [len(step.proposal.tokens) for step in run(TEXT, 30, "auto", CURVES["flat"]).steps]
        PROPOSERS.pop()
        assert max(lengths) <= 7
        return np.mean(lengths)

    assert mean_length(further=0) > 6 > 4 > mean_length(further=0.018)


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_a_proposer_sees_the_hidden_row_of_every_token_that_is_kept(register, tmp_path, architecture):
    tokens, rows = [], []

    class Watching(Proposer):
        taps = (0, 1)

        def observe(self, seen):
            assert seen.start <= len(tokens)
            tokens[seen.start :], rows[seen.start :] = seen.tokens, seen.hidden

        def propose(self, text, known):
            return []

    register(Watching)
    prompt = np.random.default_rng(0).integers(FIRST_WORD, VOCABULARY_SIZE, 700).tolist()  # several passes
    path, noisy = (write_tiny(tmp_path / f"{noise}.gguf", architecture, noise=noise) for noise in (0, 0.1))
    with opened(path, snapshots=4) as main, opened(noisy) as draft, opened(path) as fresh:
        steps = list(steps_of(main, draft, prompt, 200, "auto"))
        assert any(0 < len(step.accepted) < len(step.proposal.tokens) for step in steps)
        assert tokens == (prompt + tokens_of(steps))[:-1]
        fresh.tap(Watching.taps)
        expected = []
        fresh.read(tokens, on_pass=lambda width: expected.extend(fresh.hidden(Watching.taps, range(width))))
    assert np.abs(np.array(rows) - expected).max() < 0.05 < np.abs(np.array(rows[1:]) - expected[:-1]).mean()


def test_a_measured_answer_neither_uses_nor_changes_what_was_learnt():
    decoder = writing(TEXT, CURVES["flat"], lambda _: 0.3)
    clues = DRAFT, ("confidence", 5)
    fresh = decoder.odds.chance(clues)
    simulate(decoder, TEXT[:30], 200, "auto")
    learnt = decoder.odds.chance(clues)
    measured = simulate(decoder, TEXT[:30], 200, "auto", isolated=True)
    assert decoder.odds.chance(clues) == learnt != fresh
    assert Origin.DRAFT in measured.steps[1].proposal.origins


@pytest.mark.parametrize("speculation", ["auto", 3])
def test_a_draft_that_cannot_run_does_not_end_the_answer(monkeypatch, speculation):
    def failing(self, text, known, ahead, working=DraftProposer.propose_along):
        if len(text) > 60:
            raise OutOfMemoryError("no room")
        return working(self, text, known, ahead)

    monkeypatch.setattr(DraftProposer, "propose_along", failing)
    steps = run(TEXT, 30, speculation, CURVES["flat"], lambda _: 0.9).steps  # checks the text
    assert steps[-1].proposal.activity == Activity.DRAFT_FAILED
