"""The chat store's file: its schema and migrations, and setting a damaged one aside."""

import re
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from outrider.errors import OutriderError

# Format 1 kept what was being typed in the chat's own row, where one window overwrote another's.
_MOVE_TYPED = (
    """INSERT OR IGNORE INTO typed SELECT id, 'message', '', unsent FROM chats WHERE unsent != ''
        UNION ALL SELECT id, 'files', '', unsent_attachments FROM chats WHERE unsent_attachments != '[]'
        UNION ALL SELECT id, 'system', '', system FROM chats WHERE system != ''
    """,
    "UPDATE chats SET system = '', unsent = '', unsent_attachments = '[]'",
)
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
    (
        "ALTER TABLE chats ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE turns ADD COLUMN deleted REAL",
        "CREATE TABLE files (digest TEXT PRIMARY KEY, text BLOB NOT NULL)",
        """CREATE TABLE typed (
            chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE, place TEXT NOT NULL,
            writer TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (chat, place, writer))""",
        *_MOVE_TYPED,
    ),
]
_TABLES = ("chats", "turns", "steps", "files", "typed")
_WRONG_SCHEMA = re.compile("no such (table|column)|has no column|columns but|key mismatch|ON CONFLICT clause")
_LOCK_WAIT_SECONDS, _PAUSE_SECONDS = 3, 0.02


class StoreError(OutriderError):
    """The chats could not be read or written."""


class IndexDamagedError(sqlite3.DatabaseError):
    """A row and its index disagree, which SQLite itself does not notice."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def storable(text: str) -> str:
    """A file name or a paste can hold half a surrogate pair, which SQLite refuses."""
    return text.encode(errors="replace").decode()


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the store at this version, making or migrating it. With no path it lives in memory."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            with closing(read_only(path)) as existing:
                _refuse_newer(existing, path)
    connection = _open(str(path or ":memory:"))
    try:
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA foreign_keys = ON")
        if _version(connection) < len(MIGRATIONS):
            _migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def snapshot(path: Path) -> sqlite3.Connection:
    """A copy in memory, at this version, of a store that can be read but not written."""
    copy = _open(":memory:")
    try:
        # With no log there is nothing to lock, and so no need for room or the right to write.
        has_log = (log := Path(f"{path}-wal")).exists() and log.stat().st_size > 0
        with closing(read_only(path, immutable=not has_log)) as source:
            _refuse_newer(source, path)
            source.backup(copy)
        _migrate(copy)
    except BaseException:
        copy.close()
        raise
    return copy


def is_damage(error: sqlite3.Error | UnicodeDecodeError) -> bool:
    if isinstance(error, UnicodeDecodeError):  # in SQLite's own message, which quotes the damaged schema
        return True
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or bool(_WRONG_SCHEMA.search(str(error)))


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
    with closing(_with_schema_mended(damaged)) as source, connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in _TABLES:
            for direction in ("ASC", "DESC"):
                with suppress(sqlite3.Error, UnicodeDecodeError):
                    source.execute("PRAGMA writable_schema = ON")  # reads on in a file that was cut short
                    rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid {direction}")
                    for row in rows:
                        with suppress(sqlite3.IntegrityError):
                            _copy_row(connection, table, row)
        for statement in _MOVE_TYPED:
            connection.execute(statement)


def _with_schema_mended(damaged: Path) -> sqlite3.Connection:
    """A copy whose tables are declared afresh, since one bad byte there hides a whole table."""
    copy = _open("")  # a temporary file
    try:
        with closing(read_only(damaged)) as source, closing(_open(":memory:")) as sound:
            source.backup(copy)
            for statements in MIGRATIONS[: _version(copy)]:
                for statement in statements:
                    sound.execute(statement)
            entries = sound.execute("SELECT type, name, tbl_name, sql, rowid FROM sqlite_master").fetchall()
        copy.execute("PRAGMA writable_schema = ON")
        copy.executemany(
            "UPDATE sqlite_master SET type = ?, name = ?, tbl_name = ?, sql = ? WHERE rowid = ?", entries
        )
        copy.execute("PRAGMA writable_schema = RESET")
    except (sqlite3.Error, UnicodeDecodeError):
        copy.close()
        return read_only(damaged)
    return copy


def _copy_row(connection: sqlite3.Connection, table: str, row: tuple[object, ...]) -> None:
    if table == "turns":
        query = "INSERT OR IGNORE INTO chats VALUES (?, 'Recovered chat', '', ?, NULL, NULL, '', '[]', 0)"
        connection.execute(query, (row[2], time.time()))
    columns = [name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")][: len(row)]
    connection.execute(f"INSERT INTO {table} ({','.join(columns)}) VALUES ({','.join('?' * len(row))})", row)


def _open(name: str, *, uri: bool = False) -> sqlite3.Connection:
    connection = sqlite3.connect(name, _LOCK_WAIT_SECONDS, isolation_level=None, uri=uri)
    connection.text_factory = lambda data: data.decode(
        errors="replace"
    )  # or one bad byte fails a whole query
    return connection


def read_only(path: Path, *, immutable: bool = False) -> sqlite3.Connection:
    return _open(f"{path.absolute().as_uri()}?mode=ro&immutable={immutable:d}", uri=True)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _refuse_newer(connection: sqlite3.Connection, path: Path) -> None:
    if _version(connection) > len(MIGRATIONS):
        raise StoreError(
            f"The chats in {path} were saved by a newer version of Outrider, and are left untouched. "
            "Update Outrider to open them."
        )


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, which two windows that start together both want.
    for tries_left in reversed(range(int(_LOCK_WAIT_SECONDS / _PAUSE_SECONDS))):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(_PAUSE_SECONDS)
        else:
            return


def _migrate(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[_version(connection) :]:  # read again under the lock
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
