"""Attachments in the store. A large one is written once, in `files`, and named by its digest."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable

from outrider.chat.conversation import Attachment
from outrider.chat.store.database import storable

_LARGE = 2**15


class _Known(str):
    """A text that need not be hashed again."""

    digest: str


def keep(db: sqlite3.Connection, text: str) -> str:
    """Write the text if it is large and not there yet."""
    if len(text) < _LARGE:
        return text
    if not isinstance(text, _Known):
        text = _known(text, hashlib.sha256(text.encode(errors="replace")).hexdigest())
    if not db.execute("SELECT 1 FROM files WHERE digest = ?", (text.digest,)).fetchone():
        db.execute("INSERT INTO files VALUES (?, ?)", (text.digest, text.encode(errors="replace")))
    return text


def write(db: sqlite3.Connection, attachments: Iterable[Attachment]) -> str:
    """The JSON that stands for them: for each, [name, text] or [name, null, digest]."""
    kept = [(each.name, keep(db, each.text)) for each in attachments]
    entries = [(name, None, text.digest) if isinstance(text, _Known) else (name, text) for name, text in kept]
    return storable(json.dumps(entries, ensure_ascii=False, separators=(",", ":")))


def read(db: sqlite3.Connection, entries: str) -> tuple[Attachment, ...]:
    try:
        return tuple(_read_one(db, *entry) for entry in json.loads(entries, strict=False))
    except (TypeError, ValueError):
        return ()


def erase_unused(db: sqlite3.Connection) -> None:
    db.execute(
        """WITH lists (entries) AS (
            SELECT attachments FROM turns WHERE instr(attachments, ',null,"')
            UNION SELECT text FROM typed WHERE place = 'files')
        DELETE FROM files WHERE NOT EXISTS (SELECT 1 FROM lists WHERE instr(entries, digest))"""
    )


def _read_one(db: sqlite3.Connection, name: str, text: str | None, digest: str = "") -> Attachment:
    query = "SELECT CAST(text AS TEXT) FROM files WHERE digest = ?"
    if text is None and (row := db.execute(query, (digest,)).fetchone()):
        text = _known(row[0], digest)
    return Attachment(name, text or "")


def _known(text: str, digest: str) -> _Known:
    known = _Known(text)
    known.digest = digest
    return known
