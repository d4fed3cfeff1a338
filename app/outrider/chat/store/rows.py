"""A chat as rows of the store, and back. A damaged value costs only the message that holds it."""

import json
import sqlite3
import time
from itertools import accumulate

import msgspec

from outrider.chat.answer_record import AnswerRecord
from outrider.chat.conversation import Chat, StoredTurn, Turn
from outrider.chat.store import stored_files, typed
from outrider.chat.store.database import IndexDamagedError, storable
from outrider.errors import InputError
from outrider.steps import Step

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
    if any(step.guesses.strip("dc") for step in steps):
        return []
    if not _was_continued_elsewhere(db, turn):
        return steps
    ends = accumulate(sum(step.lengths) for step in steps)
    return [step for step, end in zip(steps, ends, strict=True) if end <= len(turn.text)]


def read_chat(db: sqlite3.Connection, chat_id: str) -> Chat | None:
    query = """SELECT CAST(title AS TEXT), iif(updated BETWEEN 0 AND 1e10, updated, 0), last_turn FROM chats
        WHERE id = ? AND deleted IS NULL"""
    if not (row := db.execute(query, (storable(chat_id),)).fetchone()):
        return None
    title, updated, last_turn = row
    chat = Chat(title or "", updated=updated, id=chat_id)
    typed.read(db, chat)
    query = """SELECT id, parent, role, CAST(text AS TEXT), attachments, record FROM turns
        WHERE chat = ? AND deleted IS NULL ORDER BY number"""
    turns, heirs = [], _heirs(db, chat_id)
    for turn_id, parent, role, text, files, record in db.execute(query, (chat_id,)):
        if role not in ("user", "assistant", "system"):
            role = "assistant" if record else "user"
        row = StoredTurn(text or "", record, heirs.get(parent, parent))
        attachments = stored_files.read(db, files)
        turns.append(
            Turn(role, row.text, row.parent, attachments, read_record(record), id=turn_id, stored=row)
        )
    for unseen in {last_turn, *(turn.parent for turn in turns)} - {None, *(turn.id for turn in turns)}:
        query = (
            "SELECT 1 FROM turns WHERE id = ? AND +chat = ? AND deleted IS NULL"  # + shuns the chat's index
        )
        if db.execute(query, (unseen, chat_id)).fetchone():
            raise IndexDamagedError
    chat.restore(turns, heirs.get(last_turn, last_turn))
    return chat


def write_chat(db: sqlite3.Connection, chat: Chat) -> dict[Turn, StoredTurn]:
    """Write only what this window has changed. The result is for `note_saved`, once it is committed."""
    is_new = not db.execute("SELECT 1 FROM chats WHERE id = ?", (chat.id,)).fetchone()
    for turn in list(chat.changed.values()):
        if _has_grown(turn) and _was_continued_elsewhere(db, turn):
            chat.branch(turn)
    # A stored title stays, since another window may have renamed the chat. New text undoes a deletion there.
    db.execute(
        """INSERT INTO chats VALUES (?, ?, '', ?, ?, NULL, '', '[]', 0) ON CONFLICT (id) DO UPDATE SET
            title = iif(title = '', excluded.title, title), deleted = iif(?, NULL, deleted),
            updated = iif(?, excluded.updated, updated), last_turn = excluded.last_turn""",
        (
            chat.id,
            storable(chat.title),
            chat.updated,
            chat.turns[-1].id if chat.turns else None,
            any(map(_has_grown, chat.changed.values())) or not typed.is_saved(chat),
            any(turn.stored is None for turn in chat.changed.values()),
        ),
    )
    typed.write(db, chat, whole=is_new)
    present = {turn_id for (turn_id,) in db.execute("SELECT id FROM turns WHERE chat = ?", (chat.id,))}
    # Turns go missing with a damaged store, or when another window erases the chat.
    missing = [turn for turn in chat.every_turn if not (turn.id in present or turn.id in chat.changed)]
    return {turn: _write_turn(db, chat, turn) for turn in (*missing, *chat.changed.values())}


def note_saved(chat: Chat, written: dict[Turn, StoredTurn]) -> None:
    typed.note_saved(chat)
    for turn, row in written.items():
        turn.stored, turn.stored_steps = row, len(turn.steps or ())
    chat.changed.clear()


def read_record(text: str | None) -> AnswerRecord | None:
    try:
        return AnswerRecord.from_json(json.loads(text)) if text else None
    except _UNREADABLE:
        return None


def _heirs(db: sqlite3.Connection, chat_id: str) -> dict[str | None, str | None]:
    """For each deleted turn, the nearest one above it that is left. Another window may have replied to it."""
    query = "SELECT id, parent FROM turns WHERE chat = ? AND deleted NOT NULL"
    heirs: dict[str | None, str | None] = dict(db.execute(query, (chat_id,)))
    for _ in range(len(heirs).bit_length()):  # each step doubles the reach
        heirs = {gone: heirs.get(parent, parent) for gone, parent in heirs.items()}
    return heirs


def _has_grown(turn: Turn) -> bool:
    return turn.stored is None or turn.text != turn.stored.text


def _stored_text(db: sqlite3.Connection, turn: Turn) -> str | None:
    row = db.execute("SELECT ifnull(CAST(text AS TEXT), '') FROM turns WHERE id = ?", (turn.id,)).fetchone()
    return row[0] if row else None


def _was_continued_elsewhere(db: sqlite3.Connection, turn: Turn) -> bool:
    """Whether the row holds text that this window has never shown."""
    return bool(turn.stored and not storable(turn.stored.text).startswith(_stored_text(db, turn) or ""))


def _write_turn(db: sqlite3.Connection, chat: Chat, turn: Turn) -> StoredTurn:
    record = storable(json.dumps(turn.record.to_json(), ensure_ascii=False)) if turn.record else None
    before, text, deleted = turn.stored, _stored_text(db, turn), time.time() if turn.deleted else None
    is_as_left = before is not None and text == storable(before.text)
    if (
        before is None
        or text is None
        or _has_grown(turn)
        or (is_as_left and read_record(before.record) != turn.record)
        or (before.deleted and not turn.deleted and not text)  # brought back after another window erased it
    ):
        files = stored_files.write(db, turn.attachments)
        db.execute(
            """INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
                record = excluded.record, attachments = excluded.attachments, text = excluded.text,
                deleted = excluded.deleted""",
            (turn.id, chat.id, turn.parent, turn.role, record, files, storable(turn.text), deleted),
        )
        _write_steps(db, turn, turn.stored_steps if is_as_left else 0)
    if before and turn.parent != before.parent:
        db.execute("UPDATE turns SET parent = ? WHERE id = ?", (turn.parent, turn.id))
    if before and turn.deleted != before.deleted:
        db.execute("UPDATE turns SET deleted = ? WHERE id = ?", (deleted, turn.id))
    return StoredTurn(turn.text, record, turn.parent, turn.deleted)


def _write_steps(db: sqlite3.Connection, turn: Turn, first: int) -> None:
    if steps := (turn.steps or [])[first:]:
        batch = msgspec.json.encode([_StoredRound(**step._asdict()) for step in steps]).decode()
        db.execute("DELETE FROM steps WHERE turn = ? AND first >= ?", (turn.id, first))
        db.execute("INSERT INTO steps VALUES (?, ?, ?)", (turn.id, first, batch))
