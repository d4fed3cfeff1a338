"""Asking llama.cpp whether it can load a file, and what its caches would take. Nothing is allocated."""

import re
from pathlib import Path
from typing import Any

from outrider.errors import InputError
from outrider.models.gguf.dry_run import DryRunResult, Sizes
from outrider.runtime.library import captured_log, llama
from outrider.runtime.loading import load_weights, open_context
from outrider.settings import KV_TYPES, MAIN_REWIND_SNAPSHOTS, KvType, ModelSettings
from outrider.units import MIB

_CONTEXTS = (512, 1024, 2048, 4096, 8192, 16384, 32768, 131072)
# A dry run's buffers are logged as empty, but each cache also logs the size of its tensors.
_CACHE = re.compile(r"(?::|layers = \d+,) size = +([\d.]+) MiB")
# DeepSeek V4's compressors log no size in a dry run, only the dimensions of their two float tensors.
_COMPRESSOR = re.compile(r"state = (\d+) x (\d+), streams = 1, rs_seq = (\d+), layers = (\d+), size = +0\.00")
_COMPUTE = re.compile(r"compute buffer size = +([\d.]+) MiB")


def dry_run(path: Path, with_sizes: bool = True) -> DryRunResult:
    try:
        with captured_log() as log:
            model = load_weights(ModelSettings(path), (), lambda _: True, True, log)
        try:
            if with_sizes:
                return _measure(model, path)
            _open(model, ModelSettings(path), _CONTEXTS[0], 0)
            return DryRunResult()
        finally:
            llama.llama_model_free(model)
    except InputError as error:
        return DryRunResult(refusal=str(error))


def _measure(model: Any, path: Path) -> DryRunResult:
    def sizes(kv_type: KvType) -> Sizes:
        found = [_open(model, ModelSettings(path, kv_type=kv_type), context, 0) for context in _CONTEXTS]
        caches, computes = zip(*found, strict=True)
        return Sizes(kv_type, _CONTEXTS, caches, computes)

    accepted = [sizes("f16")]
    for kv_type in KV_TYPES[1:]:
        try:
            accepted.append(sizes(kv_type))
        except InputError:
            break
    with_snapshots, _ = _open(model, ModelSettings(path), _CONTEXTS[0], MAIN_REWIND_SNAPSHOTS)
    return DryRunResult(tuple(accepted), with_snapshots - accepted[0].cache[0])


def _open(model: Any, settings: ModelSettings, size: int, snapshots: int) -> tuple[int, int]:
    with captured_log() as log:
        context = open_context(model, settings, size, 1, snapshots, log)
        writes = llama.llama_get_memory(context) and not llama.llama_model_has_encoder(model)
        text = "".join(log.text)
        llama.llama_free(context)
    if not writes:
        raise InputError(f"{settings.path.name} is not a chat model: it does not write token by token.")
    cache = sum(map(float, _CACHE.findall(text)))
    for rows, width, copies, layers in _COMPRESSOR.findall(text):
        cache += 2 * 4 * int(rows) * int(width) * (1 + int(copies)) * int(layers) / MIB
    compute = max(map(float, _COMPUTE.findall(text)), default=0)
    return round(cache * MIB), round(compute * MIB)
