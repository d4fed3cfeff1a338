"""Turns settings into a llama.cpp model and context, and a failure into its cause."""

import ctypes
import os
import re
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_float, c_void_p
from typing import Any

from outrider.errors import CancelledError, InputError, OutOfMemoryError, OutriderError
from outrider.models.gguf.location import shard_paths
from outrider.runtime.devices import Backend
from outrider.runtime.library import Log, ggml_function, llama, with_fields
from outrider.runtime.threads import thread_pool
from outrider.settings import BATCH_TOKENS, MAX_CHECK_ROWS, ModelSettings

_CACHE_TYPES = {"f16": llama.GGML_TYPE_F16, "q8_0": llama.GGML_TYPE_Q8_0, "q4_0": llama.GGML_TYPE_Q4_0}
# Forcing it on would move attention to the processor where a device lacks it.
_FLASH_ATTENTION = {True: llama.LLAMA_FLASH_ATTN_TYPE_AUTO, False: llama.LLAMA_FLASH_ATTN_TYPE_DISABLED}
_EXPERT_TENSORS = rb"\.ffn_(up|down|gate|gate_up)_(ch)?exps"
_MOST_BLOCKS = 512  # llama.cpp's limit
_NO_ROOM = re.compile(r"out of memory|(failed|unable) to allocate|insufficient memory", re.IGNORECASE)
_LEAST_CELLS = 256  # llama.cpp pads to this anyway, but would clamp the batch to the unpadded size


class _TensorOverride(ctypes.Structure):
    _fields_ = (("pattern", c_char_p), ("buffer_type", c_void_p))


def chosen_backends(settings: ModelSettings, backends: Sequence[Backend]) -> list[Backend]:
    """The devices that this model's layers are offloaded to, in order."""
    if settings.gpu_layers == 0:
        return []
    by_id = {backend.device.id: backend for backend in backends}
    if missing := [identity for identity in settings.devices if identity not in by_id]:
        raise InputError(f"llama.cpp sees no device {missing[0]}. Choose another, or automatic placement.")
    return [by_id[identity] for identity in settings.devices if by_id[identity].device.kind != "host"]


def load_weights(
    settings: ModelSettings,
    offload: Sequence[Backend],
    on_progress: Callable[[float], bool],
    dry_run: bool,
    log: Log,
    mtp: bool = False,
) -> Any:
    cancelled = False

    def progress(fraction: float, _: object) -> bool:
        nonlocal cancelled
        cancelled = cancelled or not on_progress(fraction)
        return not cancelled

    # An empty device list, unlike none, keeps a model wholly off the cards.
    devices = (c_void_p * (len(offload) + 1))(*(backend.handle for backend in offload))
    split = (c_float * llama.llama_max_devices())(*settings.split[: len(offload)])
    overrides = (_TensorOverride * 2)()
    if settings.experts_on_cpu:
        overrides[0] = _TensorOverride(
            _expert_tensors(settings.cpu_expert_layers),
            ggml_function("ggml-base", "ggml_backend_cpu_buffer_type", c_void_p)(),
        )
    layers = -1 if settings.gpu_layers is None else max(-1, min(settings.gpu_layers, 2**20))
    parameters = with_fields(
        llama.llama_model_default_params(),
        devices=ctypes.cast(devices, c_void_p),
        tensor_split=split,
        tensor_buft_overrides=ctypes.cast(overrides, c_void_p) if settings.experts_on_cpu else None,
        n_gpu_layers=layers if offload else 0,
        load_mtp=mtp,
        progress_callback=llama.llama_progress_callback(progress),
    )
    if dry_run:
        with_fields(parameters, no_alloc=True, load_mode=llama.LLAMA_LOAD_MODE_NONE)
    # Named one by one, because llama.cpp would only look for shards that end in lower-case .gguf.
    shards = [os.fsencode(path) for path in shard_paths(settings.path)]
    model = llama.llama_model_load_from_splits((c_char_p * len(shards))(*shards), len(shards), parameters)
    if not model:
        raise CancelledError if cancelled else _failure(settings, log)
    return model


def _expert_tensors(blocks: int | None) -> bytes:
    """A pattern for the experts of the first so many blocks, or of all."""
    if blocks is None or blocks >= _MOST_BLOCKS:
        return _EXPERT_TENSORS
    return rb"blk\.(%b)%b" % (b"|".join(b"%d" % block for block in range(blocks)), _EXPERT_TENSORS)


def open_context(
    model: Any,
    settings: ModelSettings,
    size: int,
    threads: int,
    snapshots: int,
    log: Log,
    sequences: int = 1,
    **others: Any,
) -> Any:
    """`others` are fields of llama.cpp's parameters, where a head needs its own."""
    parameters = with_fields(
        llama.llama_context_default_params(),
        n_ctx=max(size, _LEAST_CELLS),
        n_batch=BATCH_TOKENS,
        n_ubatch=BATCH_TOKENS,
        n_outputs_max=MAX_CHECK_ROWS,
        n_rs_seq=snapshots,
        n_seq_max=sequences,
        kv_unified=sequences > 1,
        n_threads=threads,
        n_threads_batch=threads,
        type_k=_CACHE_TYPES[settings.kv_type],
        type_v=_CACHE_TYPES[settings.kv_type],
        flash_attn_type=_FLASH_ATTENTION[settings.flash_attention],
        swa_full=False,
    )
    context = llama.llama_init_from_model(model, with_fields(parameters, **others))
    if not context:
        raise _failure(settings, log)
    attach = ggml_function("llama", "llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)
    attach(context, thread_pool(threads), None)
    return context


def _failure(settings: ModelSettings, log: Log) -> OutriderError:
    name = settings.path.name
    said = "; ".join(list(dict.fromkeys(log.errors))[:3]) or "it gave no reason"
    if _NO_ROOM.search(said):
        return OutOfMemoryError(
            f"There is not enough memory for {name}. Try a smaller context, a quantised cache or fewer "
            f"layers on the card. llama.cpp said: {said}"
        )
    if settings.kv_type != "f16" and "cache" in said:
        return InputError(f"{name} cannot use a {settings.kv_type} cache. Use f16. llama.cpp said: {said}")
    return InputError(f"llama.cpp could not load {name}: {said}")
