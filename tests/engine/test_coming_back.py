"""Saved caches, through the engine's requests."""

from dataclasses import replace

from outrider.engine.measuring import ExamineFork, ScoreDraft, TimeEveryWidth
from outrider.engine.requests import Generate, Load, ReadAhead, SwapDraft
from outrider.prompting.message import Message, Prompt
from outrider.settings import Sampling
from tests.support.lenders import lenders

SAMPLED = Sampling(seed=4)


def ask(text, **options):
    return Generate(Prompt((Message("user", text * 100),)), SAMPLED, 3, 20, **options)


def is_cached(answer):
    return answer.cached_tokens == answer.prompt.tokens - 1


def test_no_other_work_costs_a_chat_its_cache(engine, tiny_settings):
    engine.call(Load(tiny_settings))
    mine, other = ask("a"), ask("b")
    first = engine.call(mine)
    assert first.cached_tokens == 0
    race = engine.call(replace(mine, isolated=True))
    assert (race.cached_tokens, race.tokens) == (0, first.tokens)
    for requests in (
        [replace(other, isolated=True)],
        [other],
        [ask("c", owner="api")],
        [TimeEveryWidth()],
        [ExamineFork(other.prompt, SAMPLED, first.tokens, first.tokens[:5])],
        [SwapDraft(tiny_settings.draft), ScoreDraft(other.prompt, SAMPLED, first.tokens)],
    ):
        for request in requests:
            engine.call(request)
        again = engine.call(mine)
        assert is_cached(again), requests
        assert again.tokens == first.tokens

    assert not is_cached(engine.call(replace(other, owner=None))), "a measured run takes no saved cache"
    engine.call(ask("d", owner=None))
    assert engine.call(ReadAhead(mine.prompt)) == (0, 0), "both caches come back while the user types"
    assert is_cached(engine.call(mine))
    assert not is_cached(engine.call(ask("d"))), "a measured run leaves none"


def test_a_cache_comes_back_to_a_remote_device(engine, tiny_settings):
    with lenders(1) as (address,):
        main = replace(tiny_settings.main, gpu_layers=2, devices=(f"{address}/0",))
        loaded = engine.call(Load(replace(tiny_settings, main=main, remotes=(address,))))
        assert loaded.main[0].device_id == f"{address}/0"
        first = engine.call(ask("a"))
        engine.call(ask("b"))
        again = engine.call(replace(ask("a"), speculation="auto"))
        engine.unload()
    assert is_cached(again)
    assert again.tokens == first.tokens
