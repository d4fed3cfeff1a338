"""Downloads that resume and are verified.

huggingface_hub deletes its partial file when a download fails, so the part files here are our own.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from outrider.errors import OutriderError
from outrider.models.gguf.location import shard_paths
from outrider.models.hub import transfer
from outrider.models.hub.transfer import RemoteFile
from outrider.models.progress import Report
from outrider.units import MIB, size_text

_DISK_MARGIN = 200 * MIB  # so that chats can still be saved
_REPORT_SECONDS = 0.1


def require_disk_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    if size > 0 and free < size + _DISK_MARGIN:
        raise OutriderError(
            f"This needs {size_text(size + _DISK_MARGIN)} of disk space in {folder}, and {size_text(free)} "
            "is free. Make room, or point OUTRIDER_HOME at another disk."
        )


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Keeps other Outrider processes out of the folder, and explains a disk's failure."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", blocking=False):
            yield
    except Timeout:
        raise OutriderError(f"Another download into {folder} is running. Wait for it to end.") from None
    except OSError as error:
        raise OutriderError(f"Cannot write in {folder}: {error.strerror or error}.") from None


def download(files: Sequence[RemoteFile], folder: Path, name: str, report: Report) -> None:
    """Fetch the files into `folder`. None gets its real name until all are verified."""
    with writing_in(folder):
        wanted = [file for file in files if not _is_there(file, folder, report)]
        parts = {file: _part_path(file, folder) for file in wanted}
        require_disk_space(folder, sum(file.size - _size(part) for file, part in parts.items()))
        meter = _Meter(name, sum(file.size for file in wanted), report)
        for file, part in parts.items():
            _complete(file, part, meter)
        for file, part in reversed(parts.items()):  # a split model is known by its first shard
            part.replace(folder / file.name)


def delete_model(path: Path) -> None:
    """With all its shards."""
    try:
        for shard in shard_paths(path):
            shard.unlink(missing_ok=True)
    except OSError as error:
        raise OutriderError(f"{path.name} cannot be deleted: {error.strerror}. Unload it first.") from None


class _Meter:
    def __init__(self, name: str, total: int, report: Report) -> None:
        self._name, self._total, self._report = name, total, report
        self._next_report = 0.0
        self.done = 0

    def show(self, verb: str = "Downloading") -> None:
        if (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            self._report(f"{verb} {self._name} ({size_text(self._total)})", self.done / max(self._total, 1))


def _part_path(file: RemoteFile, folder: Path) -> Path:
    # Named by content, so that a file which has changed on the hub is not resumed.
    return folder / f"{file.name}.{(file.sha256 or file.revision.replace('/', '-'))[:12]}.part"


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _is_there(file: RemoteFile, folder: Path, report: Report) -> bool:
    path = folder / file.name
    if not path.is_file() or _size(path) != file.size:
        return False
    return file.sha256 in (None, _hash(path, _Meter(path.name, file.size, report)).hexdigest())


def _hash(path: Path, meter: _Meter) -> "hashlib._Hash":
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(4 * MIB):
            meter.show("Checking")
            digest.update(chunk)
            meter.done += len(chunk)
    return digest


def _complete(file: RemoteFile, part: Path, meter: _Meter) -> None:
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    digest = _hash(part, meter)
    with (
        part.open("ab") as stream,
        closing(transfer.read(file, _size(part), file.size, meter.show)) as chunks,
    ):
        for chunk in chunks:
            stream.write(chunk)
            digest.update(chunk)
            meter.done += len(chunk)
        stream.flush()
        os.fsync(stream.fileno())
    if _size(part) != file.size or file.sha256 not in (None, digest.hexdigest()):
        part.unlink()
        raise OutriderError(
            f"{file.name} arrived damaged: its SHA-256 is not the published one. "
            "It has been discarded, so download it again."
        )
