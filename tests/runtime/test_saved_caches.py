"""Conversations that take turns in one context, on every kind of cache."""

import errno
import shutil
import sys
import time
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from outrider.engine import cache_folder
from outrider.engine.child import saved_caches
from outrider.engine.child.cache_files import CacheFiles
from outrider.engine.child.conversation import Conversation
from outrider.engine.child.saved_caches import SavedCaches
from outrider.fit.estimate.plan import HOST_HEADROOM
from outrider.prompting.message import Message
from outrider.runtime.checkpoints import INTERVAL, Checkpoints
from outrider.units import GIB
from tests.support.runtime import opened, told
from tests.support.tiny import FIRST_WORD, VOCABULARY_SIZE, write_tiny

ROUNDING = 0.05  # a wrong cache moves these logits by whole units


def words(count, seed):
    return np.random.default_rng(seed).integers(FIRST_WORD, VOCABULARY_SIZE, count).tolist()


def chat(*texts, owner="chat", folder=None):
    return Conversation.of(owner, [Message("user", text) for text in texts], folder)


def caches_of(model, limit=GIB, is_remote=False, identity="main", seconds=0.02):
    files = CacheFiles(identity)
    files.limit = GIB
    return SavedCaches(model, told(lambda width: seconds * width), files, is_remote, limit)


def visit(caches, model, conversation, prompt):
    """Reads the prompt as an answer does. Returns how much was found cached, and the logits."""
    cached = caches.turn_to(conversation, prompt, {len(prompt) - 8: 2})
    assert model.tokens == prompt[:cached]
    return cached, model.read(prompt[cached:]).copy()


def written(caches):
    caches.write()
    caches.files.wait()
    return list(cache_folder.root().glob("*/*"))


def restarted(model, **options):
    model.rewind(0)
    return caches_of(model, **options)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("plain") / "main.gguf")


@pytest.fixture
def model(plain):
    with opened(plain) as opened_model:
        yield opened_model


def test_leaves_still_see_the_text_after_a_restore(plain):
    first = words(100, 1)
    with opened(plain, branches=4) as model, opened(plain) as fresh:
        caches = caches_of(model)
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
    caches, first = caches_of(model), words(100, 1)
    monkeypatch.setattr(model, "save", lambda: pytest.fail("saved"))
    visit(caches, model, chat("a"), first)
    model.read(words(200, 2))  # an answer, whose thinking the next prompt leaves out
    second = first + words(50, 3)
    caches.turn_to(chat("a"), second[:-5], {})
    assert visit(caches, model, chat("a", "more"), second)[0] == 100
    model.read(words(200, 4))
    assert visit(caches, model, chat("a", "more"), second)[0] == 149
    visit(caches, model, chat("a", "more", "old turns are dropped"), words(80, 5))


def test_a_long_answer_to_a_short_prompt_is_kept(model):
    caches = caches_of(model)
    visit(caches, model, chat("hi"), words(10, 1))
    model.read(words(300, 2))
    text = [*model.tokens, FIRST_WORD]
    visit(caches, model, chat("ho"), [*words(10, 1)[:-1], FIRST_WORD - 1])
    assert visit(caches, model, chat("hi", "more"), text)[0] == 310


def test_the_longest_match_wins_and_a_borrowed_start_stays_with_its_chat(model):
    caches, system = caches_of(model), words(100, 0)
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
    caches = caches_of(model, limit=limit)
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
    caches, secret = caches_of(model), words(100, 1)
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
    caches = caches_of(model, limit=model.state_size())
    found = [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 1, 2)]
    assert found == [0, 0, 99, 99]


@pytest.mark.parametrize(("free", "cached"), [(GIB, 99), (HOST_HEADROOM, 0)])
def test_only_spare_memory_is_taken(model, monkeypatch, free, cached):
    host = replace(saved_caches.host_device(), free_bytes=free)
    monkeypatch.setattr(saved_caches, "host_device", lambda: host)
    caches = caches_of(model, None)
    assert [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 1)][-1] == cached


@pytest.mark.parametrize(("copy_seconds", "cached"), [(1e-4, 99), (100.0, 0)])
def test_nothing_is_copied_over_a_link_that_is_slower_than_reading(model, monkeypatch, copy_seconds, cached):
    ticks = iter(np.arange(10) * copy_seconds)
    monkeypatch.setattr(saved_caches, "clock", lambda: next(ticks))
    monkeypatch.setattr(saved_caches, "_LEAST_TIMED", 1)
    caches = caches_of(model, is_remote=True)
    assert [visit(caches, model, chat(str(seed)), words(100, seed))[0] for seed in (1, 2, 3, 2)][-1] == cached


def test_a_state_that_llama_cpp_refuses_leaves_an_empty_sound_cache(model):
    text = words(50, 1)
    row = model.read(text).copy()
    saved = model.save()
    model.restore(replace(saved, state=saved.state[:-100]))
    assert model.tokens == []
    assert np.array_equal(model.read(text), row)


def test_side_requests_do_not_push_out_an_agents_conversation(model):
    model.read(words(650, 0))
    caches, text = caches_of(model, model.state_size()), words(600, 1)
    for step in range(4):
        text += words(5, step)
        found = visit(caches, model, chat(*"task"[: step + 1], owner="api"), text)[0]
        assert found == (len(text) - 5) * bool(step)
        for side in range(10 * step, 10 * step + 4):
            visit(caches, model, chat(f"title {side}", owner="api"), words(100, 10 + side))


def test_checkpoints_are_thinned_to_their_budget_before_they_are_taken():
    checkpoints, taken, length = Checkpoints(), 0, 0
    checkpoints.plan({3000: 64, **dict.fromkeys(range(3100, 30_000, 100), 1), 29_995: 2}, 0, 30_000, 8000)
    while (length := checkpoints.next_from(length)) is not None:
        checkpoints.add(length, length, np.empty(1000, np.uint8))
        taken += 1
        assert checkpoints.size <= 8000
    kept = [each.length for each in checkpoints.held]
    assert taken <= 9 and len(kept) == 8 and (kept[0], kept[-1]) == (3000, 29_995)
    for parting in range(3000, 30_000, 250):
        extra = parting - max(each for each in kept if each <= parting)
        assert extra <= 2 * (30_000 - parting + INTERVAL)


def test_a_recurrent_cache_keeps_within_the_limit_with_its_checkpoints(tmp_path):
    with opened(write_tiny(tmp_path / "mamba.gguf", "mamba"), 4096) as model:
        model.read(words(5, 0))
        limit = 10 * model.state_size() + 100
        caches = restarted(model, limit=limit)
        for seed in range(3):
            visit(caches, model, chat(str(seed)), words(3000, seed))
            assert len(model.checkpoints.held) == 3
            assert caches.size + model.checkpoints.size <= limit
        assert visit(caches, model, chat("1"), words(3000, 1))[0] == 2992


def test_a_file_is_its_owners_alone_and_brings_back_the_date(model):
    caches, text, old = caches_of(model), words(100, 1), date(2020, 2, 2)
    row = visit(caches, model, replace(chat("a", folder="one"), day=old), text)[1]
    visit(caches, model, chat("not to be stored", owner="api"), words(100, 2))
    (file,) = written(caches)
    assert sys.platform == "win32" or not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
    caches = restarted(model)
    assert caches.dated(chat("a", "more", folder="one")).day == old
    assert caches.dated(chat("a", folder="one")).day != old, "the same question may be asked anew"
    assert visit(caches, model, chat("a", owner="api", folder=cache_folder.API), text)[0] == 0
    cached, again = visit(caches, model, chat("a", folder="one"), text)
    assert cached == 99 and np.abs(again - row).max() < ROUNDING


def test_a_damaged_foreign_or_slow_file_is_ignored(model):
    caches, text, mine = caches_of(model), words(100, 1), chat("a", folder="one")
    row = visit(caches, model, mine, text)[1]
    (file,) = written(caches)
    whole = file.read_bytes()
    places = [*range(300, len(whole) - 2000, len(whole) // 7), len(whole) - 400]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in (b"", b"text", whole[: len(whole) // 2], whole[:-1], *flipped):
        file.write_bytes(damaged)
        cached, again = visit(restarted(model), model, mine, text)
        assert cached == 0 and np.array_equal(again, row)
    file.write_bytes(whole)
    shutil.copy(file, file.with_name(file.name.replace("main", "other")))
    for options, cached in (({"identity": "other"}, 0), ({"seconds": 1e-9}, 0), ({}, 99)):
        assert visit(restarted(model, **options), model, mine, text)[0] == cached


def test_files_keep_to_their_limit_and_the_api_makes_room_among_its_own(model):
    caches = caches_of(model, limit=0)  # with no room in memory, they go straight to disk
    visit(caches, model, chat("a", folder="one"), words(100, 0))
    (mine,) = written(caches)
    caches.files.limit = 3.5 * mine.stat().st_size
    for seed in range(1, 6):
        visit(caches, model, chat(str(seed), owner="api", folder=cache_folder.API), words(100, seed))
    assert len(files := written(caches)) == 3 and mine in files
    assert visit(caches, model, chat("4", owner="api", folder=cache_folder.API), words(100, 4))[0] == 99


@pytest.mark.parametrize("trouble", ["nearly full", "full", "deleted"])
def test_a_write_that_cannot_be_leaves_nothing(model, monkeypatch, trouble):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    caches = caches_of(model)
    visit(caches, model, chat("a", folder="one"), words(100, 1))
    if trouble == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=GIB))
    elif trouble == "full":
        monkeypatch.setattr("zipfile._ZipWriteFile.write", refuse)
    else:
        cache_folder.remove("one")
    assert written(caches) == []
    assert visit(caches, model, chat("a", folder="one"), words(100, 1))[0] == 99


def test_no_file_is_written_during_a_request_or_holds_another_conversation(model, plain):
    with opened(plain) as draft:
        caches = caches_of(model)
        caches.use_draft(draft, identity="draft")
        visit(caches, model, mine := chat("a", folder="one"), words(40, 1) + words(60, 3))
        draft.read(words(40, 1) + words(60, 2))
        with caches.files.paused():
            caches.write()
            time.sleep(0.2)
            assert not caches.files.find(mine)
        caches.files.wait()
        assert caches.files.read(*caches.files.find(mine)).draft.tokens == words(40, 1)


def test_a_deleted_message_is_not_written_when_its_chat_goes_on(model):
    caches = caches_of(model, limit=0)
    visit(caches, model, chat("a", "deleted", folder="one"), words(50, 1) + words(50, 2))
    cache_folder.remove("one")
    visit(caches, model, chat("a", "next", folder="one"), words(50, 1) + words(50, 3))
    caches.files.wait()
    assert cache_folder.size() == 0
