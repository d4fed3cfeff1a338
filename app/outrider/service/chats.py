"""The open chat, and keeping every chat in the store."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from outrider.chat.conversation import Attachment, Chat, Turn
from outrider.chat.store import Store, database, default_path, typed
from outrider.chat.store.database import StoreError
from outrider.chat.store.listing import ListedChat, list_chats
from outrider.engine import cache_folder
from outrider.service import jobs
from outrider.service.loop import Signal, current_loop
from outrider.service.preferences import Preferences
from outrider.steps import Step

Result = TypeVar("Result")

_SAVE_SECONDS = 0.5
_RETRY_SECONDS = 2.0


def keep_ahead(attachment: Attachment) -> Attachment:
    """For the thread that read a file: store it there, so that no save of its chat has to."""
    with suppress(StoreError), closing(Store(default_path(), bool)) as store:  # the save will say why not
        return store.keep(attachment)
    return attachment


class Chats:
    """A chat that the store refuses stays in memory and on screen, and is offered to it again and again."""

    opened = Signal()
    turns_changed = Signal()  # of the open chat
    list_changed = Signal()
    trouble_changed = Signal()

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        self.trouble = ""
        self._lasting_trouble = ""
        self.held: Chat | None = None  # being answered, so the store's copy is behind
        self._unsaved: dict[str, Chat] = {}
        self._loop = current_loop()
        self._store = Store(default_path(), self._report_damage)
        self._waiting: list[Callable[[], object]] = []  # other changes that the store has yet to take
        self._is_open = False
        self.current = Chat()
        self.save_now()
        self.current = self.find(preferences.get("open_chat", "")) or self.current
        self._sweep_caches()

    @property
    def has_unsaved(self) -> bool:
        chats = self._unsaved.values()
        return bool(self._waiting) or any(chat.changed or not typed.is_saved(chat) for chat in chats)

    def listing(self, search: str = "") -> list[ListedChat]:
        stored = self._try(lambda: self._store.listing(search)) or []
        known = {each.id for each in stored}
        waiting = [
            chat for chat in self._unsaved.values() if not (chat.id in known or chat.is_blank or search)
        ]
        return [*(ListedChat(chat.id, chat.title, chat.updated) for chat in waiting), *stored]

    def search(self, text: str, on_done: Callable[[list[ListedChat]], object]) -> jobs.Job:
        """`listing` on another thread, since a search may read every attachment."""

        def work(job: jobs.Job) -> list[ListedChat] | None:
            with suppress(sqlite3.Error), closing(database.read_only(default_path())) as db:
                return list_chats(db, text, job.check)
            return None  # a store in trouble is dealt with in one place

        return jobs.start(work, on_done=lambda found: on_done(self.listing(text) if found is None else found))

    def find(self, chat_id: str) -> Chat | None:
        for chat in (self.current, self.held, self._unsaved.get(chat_id)):
            if chat and chat.id == chat_id:
                return chat
        return self._try(lambda: self._store.load(chat_id))

    def steps(self, turn: Turn) -> list[Step]:
        return self._try(lambda: self._store.steps(turn)) or []

    def open(self, chat_id: str) -> None:
        if chat_id != self.current.id:
            self._show(self.find(chat_id) or self.current)

    def new(self) -> None:
        self._show(self.current if self.current.is_blank else self._blank())

    def rename(self, chat_id: str, title: str) -> None:
        title = " ".join(title.split())
        if title and (chat := self.find(chat_id)):
            chat.title = title
            self._change(lambda: self._store.rename(chat_id, title))

    def set_pinned(self, chat_id: str, pinned: bool) -> None:
        self._change(lambda: self._store.set_pinned(chat_id, pinned))

    def delete(self, chat_id: str) -> None:
        self._change(lambda: self._store.set_deleted(chat_id, True))
        cache_folder.remove(chat_id)
        if chat_id == self.current.id:
            self._show(self._blank())

    def undelete(self, chat_id: str) -> None:
        self._change(lambda: self._store.set_deleted(chat_id, False))
        self.open(chat_id)

    def set_edit(self, turn: Turn, text: str | None) -> None:
        """What the turn's open editor holds, or None once it is closed."""
        if text is None:
            self.current.edits.pop(turn.id, None)
        else:
            self.current.edits[turn.id] = text
        self.save_soon(self.current)

    def rewrite(self, answer: Turn, text: str) -> None:
        self.current.edits.pop(answer.id, None)
        if text != answer.read().reply:
            self.current.rewrite(answer, text)
        self._turns_changed(self.current)

    def remove(self, turn: Turn) -> Callable[[], None]:
        """Delete a message of the open chat. Returns what undoes that, until the chat next changes."""
        chat = self.current
        cache_folder.remove(chat.id)  # it holds the message
        undo = chat.remove(turn)
        self._turns_changed(chat)

        def bring_back() -> None:
            undo()
            self._turns_changed(chat)

        return bring_back

    def set_unsent(self, text: str, attachments: tuple[Attachment, ...]) -> None:
        if (text, attachments) != (self.current.unsent, self.current.unsent_attachments):
            self.current.unsent, self.current.unsent_attachments = text, attachments
            self.save_soon(self.current)

    def set_system(self, text: str) -> None:
        if text != self.current.system:
            self.current.system = text
            self.save_soon(self.current)

    def show_version(self, turn: Turn, version: Turn) -> None:
        self.current.show_version(turn, version)
        self.save_soon(self.current)
        self.turns_changed.emit()

    def save_soon(self, chat: Chat) -> None:
        self._unsaved[chat.id] = chat
        self._loop.later(_SAVE_SECONDS, self._save_due)

    def save_now(self, chat: Chat | None = None, *, flush: bool = True) -> None:
        if chat:
            self._unsaved[chat.id] = chat
        if self._is_open and not (self._unsaved or self._waiting):
            return
        saving = list(self._unsaved.values())
        relist = flush or bool(self.trouble) or any(not each.turns for each in saving)
        try:
            if not self._is_open:
                self._store.open()
                self._is_open = True
            for each in saving:
                self._store.save(each, flush=flush)
                del self._unsaved[each.id]
            while self._waiting:
                self._waiting[0]()
                del self._waiting[0]
        except StoreError as error:
            self._set_trouble(f"{error} What you write stays on screen, and is saved once that is put right.")
            self._loop.later(_RETRY_SECONDS, self._save_due)
            relist = flush
        else:
            self._set_trouble(self._lasting_trouble)
            if saving:
                self._preferences.set("open_chat", self.current.id)
        if relist:
            self.list_changed.emit()

    def close(self) -> None:
        # Another window may have typed over what this one still shows. If it deleted the chat, that stands.
        is_stored = self._try(lambda: self._store.load(self.current.id))
        self.save_now(self.current if is_stored and self.current.stored.written else None)
        with suppress(StoreError):
            self._store.erase_deleted()
        self._sweep_caches()
        self._store.close()
        self._loop.forget(self._save_due)

    def _sweep_caches(self) -> None:
        """Another window may have used a chat that was deleted, or been killed while it deleted one."""
        cache_folder.sweep(lambda: self._try(lambda: [each.id for each in self._store.listing("")]))

    def _change(self, change: Callable[[], object]) -> None:
        self._waiting.append(change)
        self.save_now()

    def _turns_changed(self, chat: Chat) -> None:
        self.save_now(chat)
        self.turns_changed.emit()

    def _blank(self) -> Chat:
        """A new chat begins with the system prompt of the one before."""
        return Chat(system=self.current.system)

    def _show(self, chat: Chat) -> None:
        self.save_now()
        self.current = chat
        self._preferences.set("open_chat", chat.id)
        self.opened.emit()
        self.list_changed.emit()

    def _save_due(self) -> None:
        self.save_now(flush=False)

    def _try(self, action: Callable[[], Result]) -> Result | None:
        try:
            return action()
        except StoreError as error:
            self._set_trouble(self.trouble or str(error))
            return None

    def _report_damage(self, text: str) -> None:
        self._lasting_trouble = text
        self._set_trouble(text)
        if not self.current.is_blank:  # what the new store lacks of it is still here
            self.save_soon(self.current)

    def _set_trouble(self, text: str) -> None:
        if text != self.trouble:
            self.trouble = text
            self.trouble_changed.emit()
