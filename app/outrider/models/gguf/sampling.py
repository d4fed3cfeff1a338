"""The sampling that a model's makers recommend in its file."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from outrider.errors import InputError
from outrider.models.gguf.header import read_header
from outrider.models.gguf.location import shard_paths
from outrider.settings import Sampling

_KEYS = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repeat_penalty": "penalty_repeat",
}


def recommended_sampling(path: Path) -> Sampling:
    """Our defaults stand for whatever the file leaves out or gets wrong, and when it cannot be read."""
    try:
        first = shard_paths(path)[0]
        return _read(first, first.stat().st_mtime_ns)
    except (InputError, OSError):
        return Sampling()


@lru_cache(maxsize=16)
def _read(path: Path, modified: int) -> Sampling:
    metadata, sampling = read_header(path).metadata, Sampling()
    for name, key in _KEYS.items():
        value = metadata.get(f"general.sampling.{key}")
        if isinstance(value, int | float):
            with suppress(InputError, ValueError, OverflowError):
                # As a 32-bit float, 0.6 reads 0.60000002. To llama.cpp, a top-k below 0 is no limit.
                change: dict[str, Any] = {name: max(0, int(value)) if name == "top_k" else round(value, 6)}
                sampling = replace(sampling, **change)
    return sampling
