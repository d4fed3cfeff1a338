import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from outrider.chat.conversation import Attachment, Turn
from outrider.chat.store import Store, damage, database, default_path
from outrider.chat.store.database import StoreError
from tests.support.chats import make_answer, make_chat, save_chats, stored_chats


@pytest.fixture
def told():
    return []


@pytest.fixture
def store(told):
    with closing(Store(default_path(), told.append)) as store:
        yield store


def texts(chat):
    return [turn.text for turn in chat.turns]


def test_a_chat_comes_back_whole(store):
    chat = make_chat("Hello 😀\0", "Hi there")
    chat.system, chat.unsent = "Be brief.", "and half a thou"
    chat.unsent_attachments = (Attachment("田中.py", "x = 1\n"),)
    store.save(chat)
    again = store.load(chat.id)
    assert again.messages() == chat.messages()
    assert (again.title, again.unsent, again.unsent_attachments) == (
        chat.title,
        chat.unsent,
        chat.unsent_attachments,
    )
    assert again.turns[1].record == chat.turns[1].record
    assert store.steps(again.turns[1]) == chat.turns[1].steps


def test_rounds_are_added_as_the_answer_grows(store):
    chat = make_chat("Hello", "abc")
    store.save(chat)
    answer = chat.turns[1]
    answer.steps += make_answer("defghi").steps
    answer.text += "defghi"
    chat.changed[answer.id] = answer
    store.save(chat)
    assert store.steps(store.load(chat.id).turns[1]) == answer.steps


def test_an_edit_keeps_the_old_thread_as_a_version(store):
    chat = make_chat("one", "first answer", "two", "second answer")
    chat.add(Turn("user", "one, edited"), 0)
    store.save(chat)
    again = store.load(chat.id)
    assert texts(again) == ["one, edited"]
    again.show_version(again.turns[0], again.versions(again.turns[0])[0])
    store.save(again)
    assert texts(store.load(chat.id)) == ["one", "first answer", "two", "second answer"]


def test_search_looks_at_all_text_in_any_case(store):
    save_chats(make_chat("Cities", "ЖЕЛЬКО lives in Zürich"), make_chat("100% sure", "yes"))
    assert [each.title for each in store.summaries()] == ["100% sure", "Cities"]
    for word, title in (("желько", "Cities"), ("ZÜRICH", "Cities"), ("%", "100% sure")):
        assert [each.title for each in store.summaries(word)] == [title]
    assert store.summaries("[") == []


def test_deleting_can_be_undone_until_it_is_erased(store):
    chat = make_chat("Hello", "Hi")
    store.save(chat)
    store.set_deleted(chat.id, True)
    assert store.summaries() == []
    store.set_deleted(chat.id, False)
    assert texts(store.load(chat.id)) == ["Hello", "Hi"]
    store.set_deleted(chat.id, True)
    store.erase_deleted()
    with closing(sqlite3.connect(default_path())) as db:
        assert [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("turns", "steps")] == [[], []]


@pytest.mark.parametrize("content", [b"\0" * 8192, b"not a database at all" * 100])
def test_a_damaged_file_is_set_aside(store, told, outrider_home, content):
    outrider_home.mkdir()
    default_path().write_bytes(content)
    store.save(make_chat("Hello"))
    (aside,) = outrider_home.glob("chats-damaged-*.sqlite3")
    assert aside.read_bytes() == content
    assert aside.name in told[0]
    assert [each.title for each in store.summaries()] == ["Hello"]


@pytest.mark.parametrize("cut_short", [False, True])
def test_what_is_readable_survives_damage(store, told, cut_short):
    save_chats(*(make_chat(f"Chat {number}", "word " * 100) for number in range(40)))
    data = default_path().read_bytes()
    default_path().write_bytes(data[: -3 * 4096] + (b"" if cut_short else b"\xff" * 3 * 4096))
    for each in store.summaries():
        for turn in store.load(each.id).turns:
            store.steps(turn)
    assert len(told) == 1
    assert sum(len(chat.turns) == 2 for chat in stored_chats()) >= 30


def test_a_newer_store_is_left_untouched(store):
    save_chats(make_chat("Hello"))
    with closing(sqlite3.connect(default_path())) as db:
        db.execute("PRAGMA user_version = 99")
    before = default_path().read_bytes()
    with pytest.raises(StoreError, match="newer version of Outrider"):
        store.save(make_chat("Another"))
    assert default_path().read_bytes() == before


def test_an_older_store_is_migrated_all_or_nothing(store, monkeypatch):
    save_chats(make_chat("Hello"))
    released, shout = database.MIGRATIONS, "UPDATE chats SET title = title || '!'"
    monkeypatch.setattr(database, "MIGRATIONS", [*released, (shout, "a faulty step")])
    with pytest.raises(StoreError):
        store.summaries()
    monkeypatch.setattr(database, "MIGRATIONS", [*released, (shout,)])
    assert [each.title for each in store.summaries()] == ["Hello!"]
    assert [chat.title for chat in stored_chats()] == ["Hello!"]


def test_two_windows_at_once_lose_nothing():
    def write(name):
        with closing(Store(default_path(), pytest.fail)) as store:
            for number in range(40):
                store.save(make_chat(f"{name} {number}", "answer"), flush=False)

    with ThreadPoolExecutor() as windows:
        list(windows.map(write, "ab"))
    assert [len(chat.turns) for chat in stored_chats()] == [2] * 80


def test_two_windows_in_one_chat_make_versions(store):
    save_chats(chat := make_chat("Hello", "Hi"))
    for text, copy in [(text, store.load(chat.id)) for text in ("from one", "from the other")]:
        copy.add(Turn("user", text), 2)
        store.save(copy)
    merged = store.load(chat.id)
    assert [turn.text for turn in merged.versions(merged.turns[2])] == ["from one", "from the other"]


@pytest.mark.parametrize("what", ["chat", "message", "chat that an older release erased"])
def test_what_is_erased_leaves_every_file_though_sqlite_would_keep_it(
    store, outrider_home, monkeypatch, what
):
    def connect(*given, real=sqlite3.connect, **options):
        (db := real(*given, **options)).execute("PRAGMA secure_delete = OFF")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect)
    chat = make_chat("Hello", "SECRET " * 2000)
    chat.turns[1].attachments = (Attachment("a.txt", "SECRET " * 10_000),)
    save_chats(make_chat("Kept"), chat)
    with closing(sqlite3.connect(default_path())) as other_window:  # which keeps the log from going
        with other_window:  # earlier releases left such copies behind as an answer grew
            other_window.execute("UPDATE turns SET text = text || text WHERE text LIKE 'SECRET%'")
            if "older" in what:
                other_window.executescript("DELETE FROM files; DELETE FROM turns WHERE text LIKE 'SECRET%'")
        if what == "chat":
            store.set_deleted(chat.id, True)
        elif what == "message":
            chat.remove(chat.turns[1])
            store.save(chat)
        store.erase_deleted()
        assert [each.name for each in outrider_home.iterdir() if b"SECRET" in each.read_bytes()] == []
    assert store.summaries("Kept")


def test_a_disk_that_fills_during_the_rescue_leaves_the_damaged_store_in_its_place(store, told, monkeypatch):
    def small(name, real=damage.open_file):
        db = real(name)
        db.execute("PRAGMA max_page_count = 16" if name.endswith(".part") else "")
        return db

    save_chats(*(make_chat(f"Chat {number}", "word " * 100) for number in range(40)))
    default_path().write_bytes(data := default_path().read_bytes().replace(b"TABLE chats", b"TABLE \0hats"))
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk is full"):
        patch.setattr(damage, "open_file", small)
        store.summaries()
    assert (default_path().read_bytes(), told) == (data, [])
    assert (len(store.summaries()), len(told)) == (40, 1)


def test_a_chat_from_a_clock_that_was_ahead_keeps_its_place_in_the_order_of_writing(store):
    before, ahead = make_chat("before"), make_chat("ahead")
    ahead.updated += 10**8
    save_chats(before, ahead, make_chat("after"))
    assert [each.title for each in store.listing()] == ["after", "ahead", "before"]
    assert [chat.title for chat in stored_chats()] == ["after", "ahead", "before"]
    ahead.add(make_answer("Today"), 1)
    store.save(ahead)
    assert (store.listing()[0].title, store.load(ahead.id).updated) == ("ahead", ahead.updated)
