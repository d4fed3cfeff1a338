"""What llama.cpp's own dry run said of a file, kept until the file or llama.cpp changes."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from outrider.json_files import read_cache, write_cache
from outrider.models.gguf.location import shard_paths
from outrider.settings import MAIN_REWIND_SNAPSHOTS, KvType

_VERSION = 3
_CONTEXTS = (512, 1024, 2048, 4096, 8192, 16384, 32768, 131072)


@dataclass(frozen=True, slots=True)
class Probe:
    """One setting to open a context with. The default is the plainest: failing that, the file is no use."""

    kv_type: KvType = "f16"
    context: int = _CONTEXTS[0]
    snapshots: int = 0


_WITH_SNAPSHOTS = Probe(snapshots=MAIN_REWIND_SNAPSHOTS)


@dataclass(frozen=True, slots=True)
class Probed:
    probe: Probe
    cache: int = 0  # in bytes
    compute: int = 0
    refusal: str = ""


def probes_for(kv_types: Iterable[KvType], with_sizes: bool) -> tuple[Probe, ...]:
    contexts = _CONTEXTS if with_sizes else _CONTEXTS[:1]
    probes = [Probe(each, context) for each in dict.fromkeys(("f16", *kv_types)) for context in contexts]
    return (*probes, _WITH_SNAPSHOTS) if with_sizes else tuple(probes)


@dataclass(frozen=True, slots=True)
class DryRunResult:
    probed: tuple[Probed, ...] = ()

    def plus(self, probed: Probed) -> "DryRunResult":
        return DryRunResult((*self.probed, probed))

    def of(self, probe: Probe) -> Probed | None:
        return next((each for each in self.probed if each.probe == probe), None)

    def refusal(self, kv_type: KvType = "f16") -> str:
        """Why llama.cpp cannot run the file with this cache, if that is known."""
        first = self.of(Probe(kv_type))
        return first.refusal if first else ""

    def next_of(self, probes: Iterable[Probe]) -> Probe | None:
        """The first that is still worth trying."""
        open_ones = (each for each in probes if not (self.of(each) or self.refusal(each.kv_type)))
        return None if self.refusal() else next(open_ones, None)

    @property
    def has_sizes(self) -> bool:
        return self.of(_WITH_SNAPSHOTS) is not None  # the last of their probes

    def sizes(self, kv_type: KvType, context: int, snapshots: int) -> tuple[int, int] | None:
        """The cache and the compute buffer. Straight lines join the probes, and the outer ones carry on."""
        passed = {each.probe: each for each in self.probed if not each.refusal}
        points = [passed[probe] for each in _CONTEXTS if (probe := Probe(kv_type, each)) in passed]
        if len(points) < 2:
            return None
        index = bisect_left(points, context, 1, len(points) - 1, key=lambda each: each.probe.context)
        left, right = points[index - 1 : index + 1]
        share = (context - left.probe.context) / (right.probe.context - left.probe.context)
        cache = max(round(left.cache + share * (right.cache - left.cache)), 0)
        compute = max(round(left.compute + share * (right.compute - left.compute)), 0)
        if _WITH_SNAPSHOTS in passed:
            added = passed[_WITH_SNAPSHOTS].cache - passed[Probe()].cache
            cache += added * snapshots // MAIN_REWIND_SNAPSHOTS
        return cache, compute


def recall(path: Path) -> DryRunResult:
    with suppress(OSError, KeyError, msgspec.ValidationError):
        return msgspec.convert(read_cache(_file_name(path), _VERSION)["result"], DryRunResult)
    return DryRunResult()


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
