"""Settling, by llama.cpp's dry run, whether a file loads, and the figures that our rules may not cover."""

from collections.abc import Callable

from outrider.engine.client import Engine
from outrider.engine.requests import DryRun
from outrider.errors import EngineCrashedError, OutriderError
from outrider.models.gguf.dry_run import DryRunResult, recall, remember
from outrider.models.gguf.info import ModelInfo, with_dry_run


def checked(model: ModelInfo, check_cancelled: Callable[[], object] = lambda: None) -> ModelInfo:
    """Raises InputError if llama.cpp cannot load it. A head, or a model not on disk, stays as it is."""
    known = recall(model.path)
    model = with_dry_run(model, known)
    if model.head or not model.path.is_file() or (known and not model.shape.rough):
        return model
    check_cancelled()
    # An engine of its own, because llama.cpp aborts on some files and would take the loaded models along.
    try:
        with Engine() as engine:
            result = engine.call(DryRun(model.path, model.shape.rough))
    except EngineCrashedError as error:  # not kept: the cause may lie elsewhere, and pass
        return with_dry_run(
            model, DryRunResult(refusal=f"llama.cpp could not load {model.path.name}. {error}")
        )
    except OutriderError:  # such as a llama.cpp that will not start, which says nothing of the file
        if model.shape.rough:
            raise
        return model
    remember(model.path, result)
    return with_dry_run(model, result)
