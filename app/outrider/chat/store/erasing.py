"""Taking deleted chats and messages out of the file."""

import json
import sqlite3
import time
from collections.abc import Iterable

from outrider.chat.store import stored_files

# What was deleted is erased when its window closes. This covers a window that never got to close.
_ERASE_AFTER_SECONDS = 24 * 3600
# In `application_id`, the header's field that SQLite leaves to us: the file holds no trace of erased rows.
_SCRUBBED = 1


def erase(db: sqlite3.Connection, deleted_here: Iterable[str]) -> None:
    """In a transaction. `deleted_here` holds the ids of chats and turns."""
    due = "(abs(deleted - ?) > ? OR deleted IS NOT NULL AND id IN (SELECT value FROM json_each(?)))"
    values, before = (time.time(), _ERASE_AFTER_SECONDS, json.dumps(list(deleted_here))), db.total_changes
    db.execute(f"DELETE FROM chats WHERE {due}", values)
    db.execute(f"DELETE FROM steps WHERE turn IN (SELECT id FROM turns WHERE {due})", values)
    db.execute(f"DELETE FROM typed WHERE place IN (SELECT 'edit ' || id FROM turns WHERE {due})", values)
    # A turn's empty row stays, or a window that still shows it would write it again.
    db.execute(
        f"""UPDATE turns SET text = '', attachments = '[]', record = NULL
            WHERE {due} AND (text != '' OR attachments != '[]' OR record NOT NULL)""",
        values,
    )
    stored_files.erase_unused(db)
    if db.total_changes > before:
        db.execute("PRAGMA application_id = 0")


def scrub(db: sqlite3.Connection) -> None:
    """Rebuild the file and empty its log, if that is due. After a failure it stays due.

    `secure_delete` is not enough: it misses the log, and the copies of a row that were left in the gaps of
    pages before it was set.
    """
    if db.execute("PRAGMA application_id").fetchone()[0] != _SCRUBBED:
        db.execute("VACUUM")
        is_busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_busy:
            db.execute(f"PRAGMA application_id = {_SCRUBBED}")
