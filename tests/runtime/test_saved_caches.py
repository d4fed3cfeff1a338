"""Conversations that take turns in one context, on every kind of cache."""

from dataclasses import replace

import numpy as np
import pytest

from outrider.decoding.planner.costs import CostCurve
from outrider.engine.child import saved_caches
from outrider.engine.child.saved_caches import Conversation, SavedCaches
from outrider.fit.estimate.plan import HOST_HEADROOM
from outrider.prompting.message import Message
from outrider.settings import MAIN_REWIND_SNAPSHOTS, Sampling
from outrider.units import GIB
from tests.support.runtime import opened, steps_of, tokens_of
from tests.support.tiny import ARCHITECTURES, FIRST_WORD, VOCABULARY_SIZE, write_tiny

SAMPLED = Sampling(seed=5)
ROUNDING = 0.05  # a wrong cache moves these logits by whole units


def words(count, seed):
    return np.random.default_rng(seed).integers(FIRST_WORD, VOCABULARY_SIZE, count).tolist()


def chat(*texts, owner="chat"):
    return Conversation(owner, tuple(Message("user", text) for text in texts))


def visit(caches, model, conversation, prompt):
    """Reads the prompt as an answer does. Returns how much was found cached, and the logits."""
    caches.turn_to(conversation, prompt)
    cached = model.reusable(prompt)
    model.rewind(cached)
    assert model.tokens == prompt[:cached]
    return cached, model.read(prompt[cached:], prompt=True).copy()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("plain") / "main.gguf")


@pytest.fixture
def model(plain):
    with opened(plain) as opened_model:
        yield opened_model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_coming_back_restores_both_models_and_gives_the_fresh_answer(tmp_path, architecture):
    paths = [write_tiny(tmp_path / f"{noise}.gguf", architecture, noise=noise) for noise in (0.0, 0.1)]
    with (
        opened(paths[0], 2048, snapshots=MAIN_REWIND_SNAPSHOTS) as main,
        opened(paths[1], 2048) as draft,
        opened(paths[0], 2048) as fresh,
    ):
        caches = SavedCaches(main, limit=GIB)
        caches.use_draft(draft)

        def answer(conversation, prompt):
            caches.turn_to(conversation, prompt)
            unread = [len(prompt) - each.reusable(prompt) for each in (main, draft)]
            tokens = tokens_of(steps_of(main, draft, prompt, 24, 3, SAMPLED))
            fresh.rewind(0)
            assert tokens == tokens_of(steps_of(fresh, None, prompt, 24, "off", SAMPLED))
            return tokens, unread

        first = words(900, 1)  # the sliding window's ring has wrapped
        second = first + answer(chat("a"), first)[0] + words(10, 2)
        answer(chat("b"), words(60, 3))
        assert max(answer(chat("a", "more"), second)[1]) <= 20
        answer(chat("c"), words(60, 4))
        assert answer(chat("a", "more"), second)[1][0] <= 8  # regenerate, behind the saved cache's end
        answer(chat("d"), words(60, 5))
        edited = first[:100] + words(10, 6)  # before any checkpoint, and behind the window
        assert answer(chat("edited"), edited)[1][0] == (10 if architecture == "llama" else 110)


def test_leaves_still_see_the_text_after_a_restore(plain):
    first = words(100, 1)
    with opened(plain, branches=4) as model, opened(plain) as fresh:
        caches = SavedCaches(model, limit=GIB)
        visit(caches, model, chat("a"), first)
        model.decode(words(4, 2), 4, [-1, -1, -1])
        model.keep([2])
        text = [*model.tokens, FIRST_WORD]
        visit(caches, model, chat("b"), words(50, 3))
        assert visit(caches, model, chat("a", "more"), text)[0] == 102
        last, *leaves = words(5, 4)
        for leaf, row in zip(leaves, model.decode([last, *leaves], 5, [-1] * 4)[1:], strict=True):
            fresh.rewind(0)
            assert np.abs(row - fresh.read([*text, last, leaf])).max() < ROUNDING


def test_going_on_with_a_chat_copies_nothing(model, monkeypatch):
    caches, first = SavedCaches(model, limit=GIB), words(100, 1)
    monkeypatch.setattr(model, "save", lambda: pytest.fail("saved"))
    visit(caches, model, chat("a"), first)
    model.read(words(200, 2))  # an answer, whose thinking the next prompt leaves out
    second = first + words(50, 3)
    caches.turn_to(chat("a", "mo"), second[:-5], typing=True)
    assert visit(caches, model, chat("a", "more"), second)[0] == 100
    model.read(words(200, 4))
    assert visit(caches, model, chat("a", "more"), second)[0] == 149
    visit(caches, model, chat("a", "more", "old turns are dropped"), words(80, 5))


def test_a_long_answer_to_a_short_prompt_is_kept(model):
    caches = SavedCaches(model, limit=GIB)
    visit(caches, model, chat("hi"), words(10, 1))
    model.read(words(300, 2))
    text = [*model.tokens, FIRST_WORD]
    visit(caches, model, chat("ho"), [*words(10, 1)[:-1], FIRST_WORD - 1])
    assert visit(caches, model, chat("hi", "more"), text)[0] == 310


def test_the_longest_match_wins_and_a_borrowed_start_stays_with_its_chat(model):
    caches, system = SavedCaches(model, limit=GIB), words(100, 0)
    texts = {"a": system + words(200, 1), "b": system[:60] + words(100, 2), "c": words(100, 3)}
    for name, text in texts.items():
        visit(caches, model, chat(name), text)
    assert visit(caches, model, chat("d"), system + words(50, 4))[0] == 100
    for name, text in texts.items():
        assert visit(caches, model, chat(name, "more"), [*text, FIRST_WORD])[0] == len(text)
    assert caches.size < 1.1 * (300 + 160 + 150) / 101 * model.state_size(), "each is kept once"


def test_the_limit_holds_and_a_busy_client_cannot_push_a_chat_out(model):
    model.read(words(100, 0))
    limit = 4 * model.state_size()
    caches = SavedCaches(model, limit=limit)
    visit(caches, model, chat("mine"), words(100, 1))
    for number in range(2, 12):
        visit(caches, model, chat(str(number), owner="api"), words(100, number))
        assert caches.size <= limit
    visit(caches, model, chat("too long to keep"), words(500, 12))
    assert visit(caches, model, chat("mine"), words(100, 1))[0] == 99
    assert visit(caches, model, chat("11", owner="api"), words(100, 11))[0] == 99
    assert visit(caches, model, chat("2", owner="api"), words(100, 2))[0] == 0
    assert visit(caches, model, chat("too long to keep"), words(500, 12))[0] == 0


def test_no_owner_finds_anothers_text_cached(model):
    caches, secret = SavedCaches(model, limit=GIB), words(100, 1)
    visit(caches, model, chat("mine"), secret)
    assert visit(caches, model, chat("a guess", owner="api"), secret[:60])[0] == 0  # the chat's was live
    assert visit(caches, model, chat("another", owner="api"), secret)[0] == 60  # and now it is saved
    assert visit(caches, model, chat("mine"), secret)[0] == 99
    visit(caches, model, chat("a third", owner="api"), words(100, 2))
    caches.set_aside()
    model.rewind(0)
    model.read(measured := words(100, 3))
    assert visit(caches, model, chat("a fourth", owner="api"), measured)[0] == 0


def test_two_chats_take_turns_where_only_one_can_be_kept(model):
    model.read(words(150, 0))
    caches = SavedCaches(model, limit=model.state_size())
    found = [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 1, 2)]
    assert found == [0, 0, 99, 99]


@pytest.mark.parametrize(("free", "cached"), [(GIB, 99), (HOST_HEADROOM, 0)])
def test_only_spare_memory_is_taken(model, monkeypatch, free, cached):
    host = replace(saved_caches.host_device(), free_bytes=free)
    monkeypatch.setattr(saved_caches, "host_device", lambda: host)
    caches = SavedCaches(model)
    assert [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 1)][-1] == cached


@pytest.mark.parametrize(("copy_seconds", "cached"), [(1e-4, 99), (100.0, 0)])
def test_nothing_is_copied_over_a_link_that_is_slower_than_reading(model, monkeypatch, copy_seconds, cached):
    ticks, costs = iter(np.arange(10) * copy_seconds), CostCurve()
    costs.calibrate(1, 0.02)
    monkeypatch.setattr(saved_caches, "clock", lambda: next(ticks))
    monkeypatch.setattr(saved_caches, "_LEAST_TIMED", 1)
    caches = SavedCaches(model, costs, GIB)
    assert [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 3, 2)][-1] == cached


def test_a_state_that_llama_cpp_refuses_leaves_an_empty_sound_cache(model):
    text = words(50, 1)
    row = model.read(text).copy()
    saved = model.save()
    model.restore(replace(saved, state=saved.state[:-100]))
    assert model.tokens == []
    assert np.array_equal(model.read(text), row)
