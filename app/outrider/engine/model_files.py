"""Notices a loaded model's file being written to. The weights are mapped from it, so they change too."""

from contextlib import suppress
from pathlib import Path

from outrider.errors import EngineCrashedError, InputError
from outrider.models.gguf.location import shard_paths
from outrider.settings import LoadSettings


class ModelFiles:
    """A file that is deleted, or replaced by another, does no harm: the mapping keeps the old one."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[int, int, int] | None] = {}

    def watch(self, settings: LoadSettings | None) -> None:
        """Files that are watched already keep their first reading."""
        paths: list[Path] = []
        for model in filter(None, (settings.main, settings.draft) if settings else ()):
            with suppress(InputError):
                paths += shard_paths(model.path)
        self._seen = {path: self._seen.get(path) or _stamp(path) for path in paths}

    def change(self) -> EngineCrashedError | None:
        for path, before in self._seen.items():
            if before and (now := _stamp(path)) and now[0] == before[0] and now != before:
                return EngineCrashedError(
                    f"{path.name} was changed while it was loaded, so the models were unloaded. "
                    "Load them again once nothing is writing to it."
                )
        return None


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
