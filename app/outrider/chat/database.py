"""The chat store's file: its schema and migrations, and setting a damaged one aside."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from outrider.errors import OutriderError

# Entry N takes a store from version N to N + 1. Add entries; never change one that has been released.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE chats (
            id TEXT PRIMARY KEY, title TEXT NOT NULL, system TEXT NOT NULL, updated REAL NOT NULL,
            last_turn TEXT, deleted REAL, unsent TEXT NOT NULL, unsent_attachments TEXT NOT NULL)""",
        """CREATE TABLE turns (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE, parent TEXT,
            role TEXT NOT NULL, record TEXT, attachments TEXT NOT NULL, text TEXT NOT NULL)""",
        "CREATE INDEX turns_by_chat ON turns (chat)",
        """CREATE TABLE steps (
            turn TEXT NOT NULL REFERENCES turns (id) ON DELETE CASCADE, first INTEGER NOT NULL,
            steps TEXT NOT NULL, PRIMARY KEY (turn, first))""",
    ),
]
_TABLES = ("chats", "turns", "steps")
_LOCK_WAIT_SECONDS = 3


class StoreError(OutriderError):
    """The chats could not be read or written."""


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the store at this version, making or migrating it. With no path it lives in memory."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        _refuse_newer(path)
    connection = sqlite3.connect(path or ":memory:", _LOCK_WAIT_SECONDS, isolation_level=None)
    try:
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA foreign_keys = ON")
        if _version(connection) < len(MIGRATIONS):
            _migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "no such table" in str(error)


def set_aside(path: Path) -> Path:
    """Rename a damaged store, with its log, to a name that is not in use."""
    moment = time.time()
    while (
        aside := path.with_stem(time.strftime("chats-damaged-%Y%m%d-%H%M%S", time.localtime(moment)))
    ).exists():
        moment += 1
    for ending in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{aside}{ending}")
    return aside


def salvage(damaged: Path, connection: sqlite3.Connection) -> None:
    """Copy every row that can still be read, working in from both ends of each table."""
    with closing(_read_only(damaged)) as source, connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in _TABLES:
            for direction in ("ASC", "DESC"):
                with suppress(sqlite3.Error):
                    source.execute("PRAGMA writable_schema = ON")  # reads on in a file that was cut short
                    for row in source.execute(f"SELECT * FROM {table} ORDER BY rowid {direction}"):
                        with suppress(sqlite3.IntegrityError):
                            connection.execute(
                                f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row
                            )


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", _LOCK_WAIT_SECONDS, uri=True)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _refuse_newer(path: Path) -> None:
    if path.exists():
        with closing(_read_only(path)) as connection:
            if _version(connection) > len(MIGRATIONS):
                raise StoreError(
                    f"The chats in {path} were saved by a newer version of Outrider, and are left untouched. "
                    "Update Outrider to open them."
                )


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, which two windows that start together both want.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
        else:
            return


def _migrate(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[_version(connection) :]:  # read again under the lock
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
