"""The folder of saved caches on disk, with one inside it for each chat. The engine writes the files.

A chat's folder is made when the chat is used, and never by a write. So once it is removed, no engine of any
window can bring the chat's text back. Nothing here raises: whatever fails is tried at the next sweep.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from outrider import paths, privacy

API = "api"  # in place of a chat's id


def root() -> Path:
    return paths.cache_folder() / "conversations"


def folder_of(chat_id: str) -> Path:
    return root() / hashlib.sha256(ascii(chat_id).encode()).hexdigest()[:24]


def make(chat_id: str) -> None:
    if not (folder := folder_of(chat_id)).exists():
        with suppress(OSError):
            for each in (paths.home(), paths.cache_folder(), root(), folder):
                each.mkdir(0o700, parents=True, exist_ok=True)
            privacy.close_home()


def remove(chat_id: str) -> None:
    shutil.rmtree(folder_of(chat_id), ignore_errors=True)


def clear() -> None:
    shutil.rmtree(root(), ignore_errors=True)


def sweep(chat_ids: Callable[[], Iterable[str] | None]) -> None:
    """Remove what belongs to no chat any more. `chat_ids` gives None when that is not known."""
    with suppress(OSError):
        if (folders := set(root().iterdir())) and (living := chat_ids()) is not None:
            for folder in folders - set(map(folder_of, [API, *living])):
                shutil.rmtree(folder, ignore_errors=True)


def size() -> int:
    return sum(size for _, size, _ in _files())


def trim(limit: int, first: Path | None = None) -> None:
    """Remove the oldest files until the rest fit, beginning with those in the folder `first`."""
    files = sorted(_files(), key=lambda each: (each[2].parent != first, each[0]))
    total = sum(size for _, size, _ in files)
    for _, size, path in files:
        if total > limit:
            with suppress(OSError):
                path.unlink()
                total -= size


def _files() -> list[tuple[int, int, Path]]:
    """When each was written, its size, and its path. What a killed engine left half done counts too."""
    found = []
    with suppress(OSError):
        for path in root().glob("*/*"):
            with suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime_ns, status.st_size, path))
    return found
