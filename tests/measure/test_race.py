from dataclasses import replace

import numpy as np
import pytest

from outrider.decoding.sampling import Sampler
from outrider.engine.child.forks import score_gap
from outrider.engine.measuring import END_OF_ANSWER, ExamineFork
from outrider.engine.quantizing import quantize
from outrider.engine.requests import Generate, SwapDraft
from outrider.errors import CancelledError, InputError, PromptTooLongError
from outrider.measure.compare.race import (
    LaneRound,
    LaneStarted,
    NoDraftError,
    RaceRules,
    find_forks,
    run_race,
    run_survey,
)
from outrider.measure.results.records import Evidence, Fork
from outrider.measure.results.sameness import sameness
from outrider.measure.runner import Runner
from outrider.measure.workloads import Workload
from outrider.models.progress import silent
from outrider.records import Progress
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support.call import Call
from tests.support.measuring import loaded_engine
from tests.support.races import answer, break_rewind, mend_rewind, race, task
from tests.support.tiny import write_tiny


@pytest.fixture(scope="module")
def engine(tiny_settings, tmp_path_factory):
    with loaded_engine(tiny_settings, tmp_path_factory.mktemp("home")) as engine:
        yield engine


def test_a_race_is_fair(engine, monkeypatch):
    requests, events, call, pid = [], [], engine.call, engine.pid
    monkeypatch.setattr(
        engine, "call", lambda request, *rest: requests.append(request) or call(request, *rest)
    )
    result = run_race(Runner(engine, events.append), task(temperature=0.8, seed=None), RaceRules(4, 3, True))

    generated = [each for each in requests if isinstance(each, Generate)]
    warm_ups, timed = generated[:3], generated[3:]
    assert [each.speculation for each in warm_ups] == ["off", 4, "copy"]
    assert all(each.prompt.messages != timed[0].prompt.messages for each in warm_ups)
    assert [each.speculation for each in timed] == ["off", 4, "copy", "copy", 4, "off", "off", 4, "copy"]
    assert all(each.isolated for each in timed)
    assert len({(each.prompt, each.sampling) for each in timed}) == 1
    assert timed[0].prompt.now is not None
    assert timed[0].sampling.seed is not None
    assert engine.pid == pid

    assert sameness(result).outcome == "identical"
    assert 0 < result.shown("on").accepted < result.shown("on").drafted
    assert result.shown("off").drafted == 0
    assert result.gain().low is not None
    fractions = [each.fraction for each in events if isinstance(each, Progress)]
    assert np.diff(fractions).min() > -1e-9
    assert 0.9 < fractions[-1] <= 1
    assert sum(len(each.round.tokens) for each in events if isinstance(each, LaneRound)) == 9 * 40


def test_a_stop_gives_a_partial_race_with_no_false_fork(engine):
    events = []

    def stop_in_the_second_lane():
        return LaneStarted("on", 0) in events and isinstance(events[-2], LaneRound)

    result = run_race(Runner(engine, events.append, stop_in_the_second_lane), task(tokens=900), RaceRules(4))
    assert result.partial
    assert [run.answer.stop for run in result.runs] == ["length", "stopped"]
    assert (result.gain(), result.forks, sameness(result).outcome) == (None, (), "unknown")


def test_a_stop_before_the_start_leaves_nothing(engine):
    with pytest.raises(CancelledError):
        run_race(Runner(engine, cancelled=lambda: True), task(), RaceRules())


def test_off_is_never_compared_with_off(engine, tiny_settings):
    with pytest.raises(InputError, match="nothing to compare"):
        run_race(Runner(engine), task(), RaceRules("off"))
    engine.call(SwapDraft(None))
    try:
        with pytest.raises(NoDraftError):
            run_race(Runner(engine), task(), RaceRules("auto"))
        assert run_race(Runner(engine), task(), RaceRules("copy", 1, True)).lanes == ("off", "on")
    finally:
        engine.call(SwapDraft(tiny_settings.draft))


@pytest.mark.parametrize("temperature", [0.0, 0.8])
def test_a_broken_rewind_is_unexpected(engine, temperature):
    engine.call(Call(break_rewind))
    try:
        result = run_race(Runner(engine), task(temperature=temperature), RaceRules(4, 1))
    finally:
        engine.call(Call(mend_rewind))
    fork, off, on = result.fork("on"), result.shown("off"), result.shown("on")
    assert off.tokens[: fork.index] == on.tokens[: fork.index]
    assert off.tokens[fork.index] != on.tokens[fork.index]
    assert fork.evidence.off_piece == [piece for each in off.rounds for piece in each.pieces][fork.index]
    assert sameness(result).outcome == "unexpected"
    assert "does not explain" in sameness(result).detail


def test_an_early_end_is_a_candidate_too(engine):
    asked = task()
    tokens = Runner(engine).answer(asked, "off").tokens
    evidence = engine.call(ExamineFork(asked.prompt, asked.sampling, tokens, tokens[:5]))
    assert evidence.other_piece == END_OF_ANSWER
    assert evidence.gap > evidence.drift


def test_the_forks_of_a_quantised_model_are_rounding(tmp_path):
    draft, main = write_tiny(tmp_path / "wide.gguf", width=256), tmp_path / "quantised.gguf"
    quantize(draft, main, "Q4_K_M", "quantised", silent)
    settings = LoadSettings(ModelSettings(main, 0), ModelSettings(draft, 0), 512, 1)
    with loaded_engine(settings, tmp_path) as engine:
        asked = [task(tokens=200, temperature=seed / 4, seed=seed) for seed in range(6)]
        outcomes = {sameness(run_race(Runner(engine), each, RaceRules(3, 1))).outcome for each in asked}
    if outcomes == {"identical"}:
        pytest.skip("this processor's kernels round alike at every width")
    assert outcomes - {"identical"} == {"rounding"}


def test_kinds_of_work_switch_thinking_off_and_own_prompts_do_not(engine):
    base = replace(task(tokens=8, temperature=0.3), prompt=replace(task().prompt, messages=()))
    kinds = run_survey(Runner(engine), base, None, RaceRules(2, 1))
    assert [each.task.name for each in kinds.races] == [
        "code",
        "edit",
        "json",
        "proofread",
        "explain",
        "story",
    ]
    assert {each.task.prompt.thinking for each in kinds.races} == {False}
    assert not kinds.partial
    own = run_survey(Runner(engine), base, [Workload("a", "ba"), Workload("b", "be", 1)], RaceRules(2, 1))
    assert [(each.task.prompt.thinking, each.task.sampling.temperature) for each in own.races] == [
        (None, 0.3),
        (None, 1),
    ]
    with pytest.raises(PromptTooLongError, match=r"^long: "):
        run_survey(Runner(engine), base, [Workload("a", "ba"), Workload("long", "x" * 3000)], RaceRules())


@pytest.mark.parametrize(("stop", "forks"), [("end", (Fork("on", 0, 6),)), ("stopped", ())])
def test_a_shorter_answer_forks_only_if_it_chose_to_end(stop, forks):
    assert find_forks(race([answer(5, stop=stop)])) == forks


def test_rounding_is_said_calmly_and_an_unexpected_fork_in_any_lane_wins():
    close, far = Evidence(" a", "\n", 0.02, 0.3, False), Evidence(" a", " b", 2.0, 0.3, False)
    same = sameness(race([answer()], forks=(Fork("on", 0, 3, close),)))
    assert same.outcome == "rounding"
    assert 'token 4: " a" without guesses, "\\n" with them, a score gap of 0.020' in same.detail
    both = race([answer()], copy=[answer()], forks=(Fork("on", 0, 3, close), Fork("copy", 0, 9, far)))
    assert sameness(both).outcome == "unexpected"


def test_kernels_with_the_same_bits_promise_one_answer():
    def on_such_kernels(**fields):
        plain = race([answer()], **fields)
        return replace(plain, setup=replace(plain.setup, loaded=replace(plain.setup.loaded, same_bits=True)))

    assert sameness(race([answer()])).badge == "Identical answers"
    assert sameness(on_such_kernels()).badge == "Identical by construction"
    near_tie = Fork("on", 0, 3, Evidence(" a", " b", 0.0001, 0.001, False))
    assert sameness(on_such_kernels(forks=(near_tie,))).outcome == "unexpected"


def test_the_template_that_the_user_picked_is_raced(engine):
    own, picked = (
        run_race(Runner(engine, template=name), task(tokens=2), RaceRules(2, 1)) for name in (None, "Llama 3")
    )
    assert picked.task.prompt.template == "Llama 3"
    assert picked.shown("on").prompt.tokens != own.shown("on").prompt.tokens


def logits_of(*leaders):
    return np.array([*leaders, *[-30] * 20], np.float32)


@pytest.mark.parametrize("gap", [0.0005, 0.25, 6.0])
def test_the_greedy_gap_is_the_gap_between_logits(gap):
    found = score_gap(Sampler(Sampling(0), 0), logits_of(5, 5 - gap), [], 0, 1)
    assert found == (pytest.approx(gap, abs=1e-5), False)


@pytest.mark.parametrize("nudge", [0.01, -0.01], ids=["just in", "just out"])
@pytest.mark.parametrize(
    ("sampling", "leaders"),
    [
        (Sampling(1, 40, 1, 0.1), (0, np.log(0.1))),
        (Sampling(1, 2, 1, 0), (0, -1, -1)),
        (Sampling(1, 40, 0.8, 0), tuple(np.log([0.8, 0.11, 0.09]))),
    ],
    ids=["min-p", "top-k", "top-p"],
)
def test_a_token_on_a_filters_edge_has_a_small_gap(sampling, leaders, nudge):
    def moved(by):
        return logits_of(leaders[0], leaders[1] + by, *leaders[2:])

    def wins_clearly(sampler):
        ids, scores, _ = sampler.candidates(moved(0.01), [])
        return (
            ids[scores.argmax()] == 1 and scores.max() > scores[0] + 1 and sampler.pick(moved(-0.01), []) == 0
        )

    sampler = next(filter(wins_clearly, (Sampler(sampling, seed) for seed in range(500))))
    winner = sampler.pick(moved(nudge), [])
    assert winner == (nudge > 0)
    gap, at_edge = score_gap(sampler, moved(nudge), [], winner, 1 - winner)
    assert gap < 0.012
    assert at_edge
