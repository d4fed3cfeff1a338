"""Saving and finding chats."""

import json
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from outrider import paths
from outrider.chat.answer_record import Step
from outrider.chat.conversation import Attachment, Chat, Turn
from outrider.chat.store import database, rows, stored_files, typed
from outrider.chat.store.database import StoreError
from outrider.chat.store.listing import ListedChat, list_chats

Result = TypeVar("Result")

# A deleted chat or message is erased when its window closes. This covers a window that never got to close.
_ERASE_AFTER_SECONDS = 24 * 3600
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, or failing",
    sqlite3.SQLITE_READONLY: "it is read-only",
}


class ChatSummary(NamedTuple):
    id: str
    title: str
    updated: float


def default_path() -> Path:
    return paths.home() / "chats.sqlite3"


class Store:
    """Every method raises StoreError when it fails, and may be tried again."""

    def __init__(self, path: Path | None, on_damage: Callable[[str], object]) -> None:
        """With no path, nothing is kept. `on_damage` gets a message when a damaged file is set aside."""
        self._path = path
        self._on_damage = on_damage
        self._connection: sqlite3.Connection | None = None
        self._snapshot: sqlite3.Connection | None = None  # read from while the file cannot be opened
        self._deleted: set[str] = set()  # chats and turns

    def open(self) -> None:
        """Find out now whether the store can be written. Every other method opens it when it must."""
        self._write(lambda db: None, flush=False)

    def summaries(self, search: str = "") -> list[ChatSummary]:
        """Newest first; only those whose title or text holds `search`, if given."""
        found = (ChatSummary(each.id, each.title, each.updated) for each in self.listing(search))
        return sorted(found, key=lambda each: -each.updated)

    def listing(self, search: str = "") -> list[ListedChat]:
        """The same as the window lists them, with pins and snippets."""
        return self._use(lambda db: list_chats(db, search))

    def load(self, chat_id: str) -> Chat | None:
        return self._use(lambda db: rows.read_chat(db, chat_id))

    def steps(self, turn: Turn) -> list[Step]:
        """An answer's rounds, which are read only when something shows them."""
        if turn.steps is None:
            turn.steps = self._use(lambda db: rows.read_steps(db, turn))
            turn.stored_steps = len(turn.steps)
        return turn.steps

    def keep(self, attachment: Attachment) -> Attachment:
        """Write a large attachment ahead, so that saving the chat that holds it is quick."""
        return Attachment(attachment.name, self._write(lambda db: stored_files.keep(db, attachment.text)))

    def save(self, chat: Chat, *, flush: bool = True) -> None:
        """Write the chat and its changed turns, all or nothing.

        Without `flush` it does not wait for the disk, and survives a killed app but perhaps not a power cut.
        """
        self._write(lambda db: rows.write_chat(db, chat), flush)
        typed.note_saved(chat)
        for turn in chat.changed.values():
            turn.stored_steps = len(turn.steps or ())
            if turn.deleted:
                self._deleted.add(turn.id)
        chat.changed.clear()

    def rename(self, chat_id: str, title: str) -> None:
        values = database.storable(title), chat_id
        self._write(lambda db: db.execute("UPDATE chats SET title = ? WHERE id = ?", values))

    def set_pinned(self, chat_id: str, pinned: bool) -> None:
        self._write(lambda db: db.execute("UPDATE chats SET pinned = ? WHERE id = ?", (pinned, chat_id)))

    def set_deleted(self, chat_id: str, deleted: bool) -> None:
        when = time.time() if deleted else None
        self._write(lambda db: db.execute("UPDATE chats SET deleted = ? WHERE id = ?", (when, chat_id)))
        self._deleted.add(chat_id)

    def erase_deleted(self) -> None:
        """The end of undo."""
        due = "(deleted < ? OR deleted IS NOT NULL AND id IN (SELECT value FROM json_each(?)))"
        values = (time.time() - _ERASE_AFTER_SECONDS, json.dumps(list(self._deleted)))

        def erase(db: sqlite3.Connection) -> None:
            db.execute(f"DELETE FROM chats WHERE {due}", values)
            # A turn's empty row stays, or a window that still shows it would write it again.
            db.execute(f"DELETE FROM steps WHERE turn IN (SELECT id FROM turns WHERE {due})", values)
            db.execute(f"UPDATE turns SET text = '', attachments = '[]', record = NULL WHERE {due}", values)
            stored_files.erase_unused(db)

        self._write(erase)

    def close(self) -> None:
        for connection in filter(None, (self._connection, self._snapshot)):
            connection.close()
        self._connection = self._snapshot = None

    def _write(self, change: Callable[[sqlite3.Connection], Result], flush: bool = True) -> Result:
        def transact(db: sqlite3.Connection) -> Result:
            db.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            with db:
                db.execute("BEGIN IMMEDIATE")
                return change(db)

        return self._use(transact, writing=True)

    def _use(self, action: Callable[[sqlite3.Connection], Result], *, writing: bool = False) -> Result:
        connect = self._connect if writing else self._connect_to_read
        try:
            try:
                return action(connect())
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not self._path or not database.is_damage(error):
                    raise
            self._start_afresh(self._path)
            return action(connect())
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_READONLY and self._connection:
                self.close()  # this connection would stay read-only
            cause = _CAUSES.get(code) or getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use the chat store {self._path}: {cause}.") from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = database.connect(self._path)
            self.close()
            self._connection = connection
        return self._connection

    def _connect_to_read(self) -> sqlite3.Connection:
        try:
            return self._snapshot or self._connect()
        except (sqlite3.OperationalError, OSError):
            if not (self._path and self._path.exists()):
                raise
        self._snapshot = database.snapshot(self._path)
        return self._snapshot

    def _start_afresh(self, path: Path) -> None:
        # Windows cannot rename a file that is open.
        self.close()
        aside = database.set_aside(path)
        database.salvage(aside, self._connect())
        self._on_damage(
            f"The chat store was damaged, and has been set aside as {aside}. "
            "Whatever could still be read is in a new one."
        )
