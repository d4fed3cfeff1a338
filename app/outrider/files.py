"""Writing a file: never half of it under its final name, and one writer at a time."""

import errno
import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from outrider import paths, privacy

LOCK_WAIT_SECONDS = 3


def create(path: Path) -> None:
    """Make an empty file if there is none, and its folders. The user's data is closed to others at once."""
    if private := privacy.is_private(path):
        paths.home().mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if private:
        privacy.close_home()
    if not path.exists():  # closing a file drops every lock that this process has on it
        path.touch(0o600 if private else 0o666)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns at `path` with other threads and processes. Raises TimeoutError.

    SQLite's lock works on every system, and ends with its process. Where none can be made, as in a read-only
    folder, the block runs without one and meets that trouble itself.
    """
    with ExitStack() as held:
        try:
            if not (name := path.with_name(f"{path.name}.lock")).exists():
                create(name)
            lock = held.enter_context(closing(sqlite3.connect(name, LOCK_WAIT_SECONDS, isolation_level=None)))
            lock.execute("PRAGMA journal_mode = MEMORY")  # so that a full disk is no obstacle
            lock.execute("BEGIN EXCLUSIVE")
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                raise TimeoutError(errno.ETIMEDOUT, "another window is holding it") from None
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which takes `path`'s place only if the block succeeds."""
    scratch = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        create(scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
