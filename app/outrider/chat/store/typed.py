"""Storing what is being typed in a chat: its next message, its system prompt and any open edits.

Each window writes rows of its own, and only for what changed there. A window that opens the chat joins all
the rows, and replaces those that it read. So no window erases text that it has not shown.
"""

import sqlite3

from outrider.chat.conversation import Chat
from outrider.chat.store import stored_files
from outrider.chat.store.database import storable

_EDIT = "edit "


def read(db: sqlite3.Connection, chat: Chat) -> None:
    query = """SELECT CAST(place AS TEXT), writer, CAST(text AS TEXT) FROM typed
        WHERE chat = ? AND text NOT NULL ORDER BY rowid"""
    for place, writer, text in db.execute(query, (chat.id,)):
        chat.stored.rows.setdefault(place, {})[writer] = text
    for place, rows in chat.stored.rows.items():
        texts = list(dict.fromkeys(rows.values()))
        joined = "\n\n".join(each for each in texts if sum(each in other for other in texts) == 1)
        if place == "message":
            chat.unsent = joined
        elif place == "system":
            chat.system = joined
        elif place == "files":
            files = (each for text in texts for each in stored_files.read(db, text))
            chat.unsent_attachments = tuple(dict.fromkeys(files))
        else:
            chat.edits[str(place).removeprefix(_EDIT)] = joined
    note_saved(chat)


def write(db: sqlite3.Connection, chat: Chat, *, whole: bool) -> None:
    """`whole` is for a chat that the store does not have."""
    stored, now = chat.stored, _by_place(chat)
    for place in now.keys() | stored.typed.keys():
        value = now.get(place)
        if whole or value != stored.typed.get(place):
            stored.written.add(place)
            read_rows = [(chat.id, place, *row) for row in stored.rows.get(place, {}).items()]
            db.executemany("DELETE FROM typed WHERE (chat, place, writer, text) = (?, ?, ?, ?)", read_rows)
            db.execute("DELETE FROM typed WHERE (chat, place, writer) = (?, ?, ?)", _key(chat, place))
        elif place == "system" or place not in stored.written:
            continue
        # Also when it is unchanged: another window may have read it, and typed over it.
        query = "SELECT 1 FROM typed WHERE (chat, place, writer) = (?, ?, ?)"
        if value and not db.execute(query, _key(chat, place)).fetchone():
            text = (
                storable(value) if isinstance(value, str) else stored_files.write(db, chat.unsent_attachments)
            )
            db.execute("INSERT INTO typed VALUES (?, ?, ?, ?)", (*_key(chat, place), text))


def note_saved(chat: Chat) -> None:
    chat.stored.typed = _by_place(chat)


def is_saved(chat: Chat) -> bool:
    return chat.stored.typed == _by_place(chat)


def _key(chat: Chat, place: str) -> tuple[str, str, str]:
    return chat.id, place, chat.stored.writer


def _by_place(chat: Chat) -> dict[str, object]:
    edits = {_EDIT + turn_id: text for turn_id, text in chat.edits.items()}
    places = {"message": chat.unsent, "files": chat.unsent_attachments, "system": chat.system, **edits}
    return {place: value for place, value in places.items() if value}
