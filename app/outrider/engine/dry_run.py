"""Settling, by llama.cpp's dry run, whether a file loads, and the figures that our rules may not cover."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from outrider.engine.client import Engine
from outrider.engine.requests import DryRun
from outrider.errors import EngineAbortedError, InputError, OutriderError
from outrider.models.gguf.dry_run import DryRunResult, Probe, Probed, probes_for, recall, remember
from outrider.models.gguf.info import ModelInfo, with_dry_run
from outrider.settings import KV_TYPES, KvType


def checked(
    model: ModelInfo,
    check_cancelled: Callable[[], object] = lambda: None,
    kv_types: Iterable[KvType] = KV_TYPES,
) -> ModelInfo:
    """Raises InputError if llama.cpp cannot load it. A head, or a model not on disk, stays as it is."""
    if model.head or not model.path.is_file():
        return model
    result = recall(model.path)
    probes = probes_for(kv_types, with_sizes=model.shape.rough or result.has_sizes)
    while result.next_of(probes):
        check_cancelled()
        try:
            result = _probe(model.path, probes, result)
        except (
            OutriderError
        ) as error:  # such as a llama.cpp that will not start, which says nothing of the file
            if model.shape.rough or isinstance(error, InputError):
                raise
            break
    return with_dry_run(model, result)


def _probe(path: Path, probes: Sequence[Probe], result: DryRunResult) -> DryRunResult:
    """Goes as far as one engine lives. It is one of its own, since an abort takes loaded models along."""

    def add(probed: Probed) -> None:
        nonlocal result
        result = result.plus(probed)

    try:
        with Engine() as engine:
            engine.call(DryRun(path, tuple(probes), result), add)
    except EngineAbortedError as error:
        if not result.probed:  # not kept: the cause may lie in this llama.cpp, and pass
            return result.plus(Probed(Probe(), refusal=f"llama.cpp could not load {path.name}. {error}"))
        if probe := result.next_of(probes):
            add(Probed(probe, refusal="llama.cpp aborts on it"))
    remember(path, result)
    return result
