"""A chat's cache across restarts, and its end with the chat."""

from contextlib import closing, contextmanager

from outrider.chat.conversation import Attachment
from outrider.engine import cache_folder
from outrider.engine.requests import CountPrompt
from outrider.prompting.message import Message, Prompt
from outrider.service.answering import Answering
from outrider.service.chats import Chats
from outrider.service.preferences import Preferences
from outrider.service.workspace import Workspace
from outrider.settings import LoadSettings, ModelSettings
from tests.support import engine_jobs
from tests.support.call import Call
from tests.support.tiny import CHATML, write_tiny


@contextmanager
def started(path):
    with closing(Workspace()) as workspace, closing(Chats(workspace.preferences)) as chats:
        workspace.preferences.set("max_tokens", 3)
        workspace.set_choice(LoadSettings(ModelSettings(path), context=4096, threads=1))
        workspace.load().wait()
        workspace.submit(Call(engine_jobs.fix_the_costs)).wait()
        yield workspace, chats, Answering(workspace, chats)
    workspace.preferences.close()


def unread(workspace, answering, text, attachments=()):
    answers = []
    answering.answered.connect(answers.append)
    answering.send(text, attachments)
    workspace.loop.run_until(lambda: not answering.active and not workspace.busy)
    return answers[0].prompt.tokens - answers[0].cached_tokens


def files(chat):
    return list(cache_folder.folder_of(chat.id).glob("*.zip"))


def stored_chat(chats):
    chats.new()
    chats.set_unsent("ba", ())
    chats.save_now()
    cache_folder.make(chats.current.id)
    (cache_folder.folder_of(chats.current.id) / "any.zip").write_bytes(b"a cache")
    return chats.current


def test_a_cache_is_written_on_leaving_quitting_and_unloading_and_comes_back(tmp_path):
    path = write_tiny(tmp_path / "m.gguf", "qwen35", template="{{ strftime_now('%c %f') }}" + CHATML)
    with started(path) as (workspace, chats, answering):
        first = chats.current
        assert unread(workspace, answering, "ba be " * 200) > 400
        assert not files(first)
        chats.new()
        workspace.loop.run_until(lambda: files(first))
        second, ahead, document = (
            chats.current,
            answering.reading_ahead,
            (Attachment("a.txt", "bi bo " * 300),),
        )
        chats.set_unsent("", document)
        ahead.note_typing()
        workspace.loop.run_until(lambda: ahead.job.result)
        assert ahead.job.result[0] > 600 and unread(workspace, answering, "What?", document) < 40
    assert files(second)

    with started(path) as (workspace, chats, answering):
        for chat in (second, first):
            chats.open(chat.id)
            assert unread(workspace, answering, "bu") < 40
        chats.set_unsent("bo " * 300, ())
        answering.reading_ahead.note_typing()
        workspace.loop.run_until(lambda: answering.reading_ahead.job.active)
        assert not workspace.busy
        count = workspace.submit(CountPrompt(Prompt((Message("user", "ba"),))))
        assert answering.reading_ahead.job.cancelled and count.wait(), "any request ends reading ahead"
        workspace.loop.run_until(lambda: answering.reading_ahead.job.result)  # and then it goes on

        before = files(first)[0].read_bytes()
        with closing(Chats(Preferences(read_only=True))) as other_window:
            other_window.delete(second.id)
        workspace.unload()
        workspace.loop.run_until(lambda: not workspace.busy)
        assert files(first)[0].read_bytes() != before
        assert not cache_folder.folder_of(second.id).exists()
        chats.remove(chats.current.turns[0])
        assert not files(first), "it held the deleted message"


def test_what_a_killed_window_left_of_a_deleted_chat_goes_at_the_next_start(monkeypatch):
    with closing(Chats(Preferences(read_only=True))) as chats:
        kept, deleted = stored_chat(chats), stored_chat(chats)
        cache_folder.make(cache_folder.API)
        with monkeypatch.context() as killed:
            killed.setattr(cache_folder, "remove", bool)
            chats.delete(deleted.id)
        assert files(deleted)
        with closing(Chats(Preferences(read_only=True))):
            assert files(kept) and not files(deleted) and cache_folder.folder_of(cache_folder.API).exists()
