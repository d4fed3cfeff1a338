from dataclasses import replace

from outrider.fit.advice.scratch import ScratchPad
from outrider.fit.advice.verdict import judge
from outrider.fit.advice.ways import rank_ways
from outrider.fit.estimate.fallback import plan_to_load
from outrider.fit.estimate.plan import Question
from outrider.models.catalogue import listed
from tests.support.budgets import cards, host, published


def ask(main, card, draft=None, memory=32):
    return Question.of(listed(main), draft and listed(draft), (*cards(card), host(memory)), 4096)


def named(ways):
    return [(way.question.main.quantisation, way.guesser) for way in ways]


def test_every_way_fits_and_they_come_fastest_first():
    ways = rank_ways(ask("Qwen3 32B", "4060 Ti 16GB"), 4096)
    assert all(judge(way.question).loads and way.plan.context == 4096 for way in ways)
    speeds = [way.speeds.expected for way in ways]
    assert speeds == sorted(speeds, reverse=True)
    assert [way.is_whole for way in ways] == [True] + [False] * (len(ways) - 1)
    assert named(ways)[-2:] == [("Q4_K_M", "draft"), ("Q4_K_M", "copies")]


def test_a_load_takes_the_best_way_for_its_two_files():
    asked = ask("Qwen3 32B", "RTX 3060", "Qwen3 0.6B")
    best = next(way for way in rank_ways(asked, 4096) if way.question.main == asked.main)
    assert plan_to_load(asked).settings == best.plan.settings


def test_a_draft_that_gains_nothing_is_not_offered():
    assert {kind for _, kind in named(rank_ways(ask("Qwen3 30B-A3B", "RTX 4090"), 4096))} == {"copies"}


def test_nothing_is_offered_where_nothing_fits():
    assert rank_ways(ask("Llama 3.3 70B", "RTX 2060", memory=8), 4096) == []


def test_files_at_hand_come_before_the_catalogues():
    main, draft = published("Qwen3-32B"), published("Qwen3-0.6B")
    smaller = replace(main, quantisation="IQ4_XS", file_bytes=int(0.9 * main.file_bytes))
    ways = rank_ways(Question.of(main, None, (*cards("RTX 3090"), host())), 4096, [draft], [smaller])
    assert {way.question.main for way in ways} == {main, smaller}
    assert {way.question.draft for way in ways} == {draft, None}


def test_using_a_tried_model_keeps_the_settings_of_this_machine():
    real = replace(ask("Qwen3 8B", "RTX 3060").settings, threads=3, remotes=("far:1",), kernels="stock")
    used = ScratchPad().to_use(real)
    assert (used.threads, used.remotes, used.kernels) == (3, ("far:1",), "stock")
