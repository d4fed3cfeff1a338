"""Saved caches on disk. Each is a ZIP file, whose checksums find any damage."""

import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from outrider import __version__
from outrider.engine import cache_folder
from outrider.engine.child.conversation import Conversation, SavedCache, digest
from outrider.models.gguf.location import shard_paths
from outrider.runtime.checkpoints import Checkpoint, State, within
from outrider.runtime.kernels.choice import inexact_nodes
from outrider.runtime.library import llama
from outrider.runtime.saved_state import Reach, SavedState
from outrider.settings import ModelSettings
from outrider.units import GIB, MIB

_FORMAT = 1
_SPARE_DISK = GIB  # is left free, so that a cache never keeps a chat from being saved
_CHECKPOINT_BYTES = 512 * MIB  # in a file, or as many as its state has
_PIECE = 4 * MIB
_WAIT_SECONDS = 0.1


def identity(settings: ModelSettings, context: int) -> str:
    """Of all that a model's cache depends on."""
    files = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in shard_paths(settings.path)]
    # An automatic context differs a little at each start. Some models change their rotation at a power of 2.
    setting = settings.kv_type, settings.flash_attention, (context - 1).bit_length()
    rounding = settings.gpu_layers == 0, inexact_nodes() is None
    return digest((_FORMAT, __version__, llama.__version__, files, setting, rounding))


class CacheFile(NamedTuple):
    path: Path
    size: int
    conversation: Conversation
    tokens: list[int]
    reach: Reach

    def reusable(self, prompt: Sequence[int]) -> int:
        return self.reach.reusable(self.tokens, prompt)


class CacheFiles:
    """Writes on other threads, one at a time, and only while the engine is idle."""

    def __init__(self, main: str) -> None:
        self.main, self.draft = main, ""  # their identities
        self.limit = 0
        self._known: dict[tuple[Path, int, int], CacheFile | None] = {}
        self._writers: list[threading.Thread] = []
        self._idle = threading.Event()
        self._idle.set()

    @property
    def waiting(self) -> int:
        self._writers = [each for each in self._writers if each.is_alive()]
        return len(self._writers)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._idle.clear()
        try:
            yield
        finally:
            self._idle.set()

    def wait(self, check: Callable[[], object] = bool) -> None:
        """Until all is written. `check` may raise, to stop waiting."""
        self._idle.set()
        while self.waiting:
            check()
            self._writers[-1].join(_WAIT_SECONDS)

    def find(self, conversation: Conversation) -> list[CacheFile]:
        """The files that may serve it."""
        if conversation.folder is None:
            return []
        known, self._known = self._known, {}
        with suppress(OSError):
            for path in cache_folder.folder_of(conversation.folder).glob(f"{self.main}-*.zip"):
                key = path, (status := path.stat()).st_size, status.st_mtime_ns
                self._known[key] = known[key] if key in known else self._describe(path, status.st_size)
        files = filter(None, self._known.values())
        return [each for each in files if each.conversation.owner == conversation.owner]

    def read(self, file: CacheFile) -> SavedCache | None:
        try:
            with ZipFile(file.path) as archive:
                index = self._index(archive)
                has_draft = index["draft"] and index["draft"]["identity"] == self.draft
                draft = _read_state(archive, "draft", index) if has_draft else None
                return SavedCache(_conversation(index), _read_state(archive, "main", index), draft)
        except Exception:  # zipfile has many ways to refuse a damaged file
            self._known = {key: None if each is file else each for key, each in self._known.items()}
            return None

    def write(self, saved: SavedCache) -> None:
        earlier = self._writers[-1] if self.waiting else None
        states = {"main": (self.main, saved.main), "draft": (self.draft, saved.draft)}
        given = saved.conversation, states, earlier
        self._writers.append(threading.Thread(target=self._write, args=given, daemon=True))
        self._writers[-1].start()

    def _describe(self, path: Path, size: int) -> CacheFile | None:
        with suppress(Exception), ZipFile(path) as archive:
            index = self._index(archive)
            main = index["main"]
            reach = Reach(main["least"], [(least, length) for least, length, _ in main["checkpoints"]])
            return CacheFile(path, size, _conversation(index), main["tokens"], reach)
        return None

    def _index(self, archive: ZipFile) -> Any:
        index = json.loads(archive.read("index.json"))
        if index["main"]["identity"] != self.main:
            raise ValueError("another model's file under this one's name")
        return index

    def _write(
        self,
        conversation: Conversation,
        states: dict[str, tuple[str, SavedState | None]],
        earlier: threading.Thread | None,
    ) -> None:
        if earlier:
            earlier.join()
        assert conversation.file
        folder, name = cache_folder.folder_of(conversation.file[0]), conversation.file[1]
        index: dict[str, Any] = {"conversation": asdict(conversation), "draft": None}
        members: dict[str, State] = {}
        for role, (identity, saved) in states.items():
            if saved:
                kept = within(saved.checkpoints, max(_CHECKPOINT_BYTES, saved.state.nbytes))
                index[role] = {"identity": identity, "tokens": saved.tokens, "least": saved.least}
                index[role]["checkpoints"] = [(each.least, each.length, each.weight) for each in kept]
                members |= {role: saved.state} | {f"{role}-{each.length}": each.state for each in kept}
        members["index.json"] = np.frombuffer(json.dumps(index, default=str).encode(), np.uint8)
        # A member's two headers and its name take less than this.
        size = sum(each.nbytes + 256 for each in members.values())
        path, scratch = folder / f"{self.main}-{name}.zip", folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):
            if size <= self.limit and size + _SPARE_DISK <= shutil.disk_usage(folder).free:
                path.unlink(missing_ok=True)
                is_api = conversation.folder == cache_folder.API  # which makes room among its own files first
                cache_folder.trim(self.limit - size, folder if is_api else None)
                self._fill(scratch, members)
                scratch.replace(path)
        with suppress(OSError):
            scratch.unlink()

    def _fill(self, path: Path, members: dict[str, State]) -> None:
        with (
            open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            ZipFile(file, "w") as archive,
        ):
            for name, data in members.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    for start in range(0, len(data), _PIECE):
                        self._idle.wait()
                        member.write(data[start : start + _PIECE].data)


def _conversation(index: Any) -> Conversation:
    stored = Conversation(**index["conversation"])
    return replace(stored, messages=tuple(stored.messages), day=date.fromisoformat(str(stored.day)))


def _read_state(archive: ZipFile, role: str, index: Any) -> SavedState:
    def member(name: str) -> State:
        """In pieces, which takes half the time of `read`."""
        state = np.empty(archive.getinfo(name).file_size, np.uint8)
        with archive.open(name) as file:
            for start in range(0, len(state), _PIECE):
                state[start : start + _PIECE] = np.frombuffer(file.read(_PIECE), np.uint8)
            file.read()  # the checksum is compared at the end
        return state

    checkpoints = tuple(
        Checkpoint(least, length, member(f"{role}-{length}"), weight)
        for least, length, weight in index[role]["checkpoints"]
    )
    return SavedState(index[role]["tokens"], index[role]["least"], member(role), checkpoints)
