"""What llama.cpp's own dry run said of a file, kept until the file or llama.cpp changes."""

import hashlib
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from outrider.json_files import read_cache, write_cache
from outrider.models.gguf.location import shard_paths

_VERSION = 2


@dataclass(frozen=True, slots=True)
class Sizes:
    """In bytes, with one cache type at each of the contexts that were tried."""

    kv_type: str
    contexts: tuple[int, ...]
    cache: tuple[int, ...]
    compute: tuple[int, ...]

    def at(self, context: int) -> tuple[int, int]:
        """The cache and the compute buffer. Straight lines join the points, and the outer ones carry on."""
        right = min(max(bisect_left(self.contexts, context), 1), len(self.contexts) - 1)
        share = (context - self.contexts[right - 1]) / (self.contexts[right] - self.contexts[right - 1])
        cache, compute = (
            max(round(sizes[right - 1] + share * (sizes[right] - sizes[right - 1])), 0)
            for sizes in (self.cache, self.compute)
        )
        return cache, compute


@dataclass(frozen=True, slots=True)
class DryRunResult:
    sizes: tuple[Sizes, ...] = ()  # for each cache type that llama.cpp accepts, if they were asked for
    snapshot_bytes: int = 0  # what rewind snapshots add to a main model's cache
    refusal: str = ""  # why llama.cpp cannot load the file


def recall(path: Path) -> DryRunResult | None:
    with suppress(OSError, KeyError, msgspec.ValidationError):
        return msgspec.convert(read_cache(_file_name(path), _VERSION)["result"], DryRunResult)
    return None


def remember(path: Path, result: DryRunResult) -> None:
    with suppress(OSError):
        write_cache(_file_name(path), _VERSION, {"result": msgspec.to_builtins(result)})


def _file_name(path: Path) -> str:
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, shard_paths(path))]
    key = ascii((str(path.resolve()), stamps, _llama_version()))
    return f"dry-run-{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


@cache
def _llama_version() -> str:
    from importlib import metadata  # slow to import, and seldom needed

    try:
        return metadata.version("llama-cpp-python")
    except metadata.PackageNotFoundError:
        return ""
