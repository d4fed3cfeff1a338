"""A chat as rows of the store, and back. A damaged value costs only the message that holds it."""

import json
import sqlite3
import time

import msgspec

from outrider.chat.answer_record import AnswerRecord, Step
from outrider.chat.conversation import Chat, Turn
from outrider.chat.store import stored_files, typed
from outrider.chat.store.database import IndexDamagedError, storable
from outrider.errors import InputError

_UNREADABLE = (InputError, LookupError, TypeError, ValueError)


class _StoredRound(msgspec.Struct, array_like=True):
    """A round in the `steps` table. The order is the format: add fields only at the end, with defaults."""

    lengths: list[int]
    guesses: str
    kept: int
    seconds: float
    draft_seconds: float
    check_seconds: float
    activity: str
    read_prompt: bool
    draft_activity: str = ""
    leaves: int = 0


def read_steps(db: sqlite3.Connection, turn: Turn) -> list[Step]:
    rows = db.execute("SELECT steps FROM steps WHERE turn = ? ORDER BY first", (turn.id,)).fetchall()
    try:
        batches = (msgspec.json.decode(batch, type=list[_StoredRound]) for (batch,) in rows)
        steps = [Step(**msgspec.structs.asdict(each)) for batch in batches for each in batch]
    except _UNREADABLE:
        return []
    return [] if any(step.guesses.strip("dc") for step in steps) else steps


def read_chat(db: sqlite3.Connection, chat_id: str) -> Chat | None:
    query = """SELECT CAST(title AS TEXT), iif(updated BETWEEN 0 AND 1e10, updated, 0), last_turn FROM chats
        WHERE id = ? AND deleted IS NULL"""
    if not (row := db.execute(query, (chat_id,)).fetchone()):
        return None
    title, updated, last_turn = row
    chat = Chat(title or "", updated=updated, id=chat_id)
    typed.read(db, chat)
    query = """SELECT id, parent, role, CAST(text AS TEXT), attachments, record FROM turns
        WHERE chat = ? AND deleted IS NULL ORDER BY number"""
    turns = []
    for turn_id, parent, role, text, files, record in db.execute(query, (chat_id,)):
        if role not in ("user", "assistant", "system"):
            role = "assistant" if record else "user"
        turns.append(
            Turn(role, text or "", parent, stored_files.read(db, files), read_record(record), id=turn_id)
        )
    for unseen in {last_turn, *(turn.parent for turn in turns)} - {None, *(turn.id for turn in turns)}:
        query = (
            "SELECT 1 FROM turns WHERE id = ? AND +chat = ? AND deleted IS NULL"  # + shuns the chat's index
        )
        if db.execute(query, (unseen, chat_id)).fetchone():
            raise IndexDamagedError
    chat.restore(turns, last_turn)
    return chat


def write_chat(db: sqlite3.Connection, chat: Chat) -> None:
    is_new = not db.execute("SELECT 1 FROM chats WHERE id = ?", (chat.id,)).fetchone()
    # A stored title stays, since another window may have renamed the chat. New turns undo a deletion there.
    db.execute(
        """INSERT INTO chats VALUES (?, ?, '', ?, ?, NULL, '', '[]', 0) ON CONFLICT (id) DO UPDATE SET
            title = iif(title = '', excluded.title, title),
            deleted = iif(excluded.updated > updated OR ?, NULL, deleted),
            updated = max(updated, excluded.updated), last_turn = excluded.last_turn""",
        (
            chat.id,
            storable(chat.title),
            chat.updated,
            chat.turns[-1].id if chat.turns else None,
            not typed.is_saved(chat),
        ),
    )
    typed.write(db, chat, whole=is_new)
    stored = {turn_id for (turn_id,) in db.execute("SELECT id FROM turns WHERE chat = ?", (chat.id,))}
    # Turns go missing with a damaged store, or when another window erases the chat.
    missing = {turn.id: turn for turn in chat.turns if not (turn.id in stored or turn.id in chat.changed)}
    for turn in (missing | chat.changed).values():
        _write_turn(db, chat, turn, first_step=turn.stored_steps if turn.id in stored else 0)


def read_record(text: str | None) -> AnswerRecord | None:
    try:
        return AnswerRecord.from_json(json.loads(text)) if text else None
    except _UNREADABLE:
        return None


def _write_turn(db: sqlite3.Connection, chat: Chat, turn: Turn, first_step: int) -> None:
    record = turn.record and storable(json.dumps(turn.record.to_json(), ensure_ascii=False))
    files, deleted = stored_files.write(db, turn.attachments), time.time() if turn.deleted else None
    db.execute(
        """INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
            parent = excluded.parent, record = excluded.record, attachments = excluded.attachments,
            text = excluded.text, deleted = excluded.deleted""",
        (turn.id, chat.id, turn.parent, turn.role, record, files, storable(turn.text), deleted),
    )
    if steps := (turn.steps or [])[first_step:]:
        batch = msgspec.json.encode([_StoredRound(**step._asdict()) for step in steps]).decode()
        db.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", (turn.id, first_step, batch))
