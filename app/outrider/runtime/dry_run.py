"""Asking llama.cpp whether it can load a file, and what its caches would take. Nothing is allocated."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from outrider.errors import InputError, OutOfMemoryError
from outrider.models.gguf.dry_run import DryRunResult, Probe, Probed
from outrider.runtime.library import captured_log, llama
from outrider.runtime.loading import load_weights, open_context
from outrider.settings import ModelSettings
from outrider.units import MIB

# A dry run's buffers are logged as empty, but each cache also logs the size of its tensors.
_CACHE = re.compile(r"(?::|layers = \d+,) size = +([\d.]+) MiB")
# DeepSeek V4's compressors log no size in a dry run, only the dimensions of their two float tensors.
_COMPRESSOR = re.compile(r"state = (\d+) x (\d+), streams = 1, rs_seq = (\d+), layers = (\d+), size = +0\.00")
_COMPUTE = re.compile(r"compute buffer size = +([\d.]+) MiB")


def dry_run(path: Path, probes: Sequence[Probe], known: DryRunResult) -> Iterator[Probed]:
    """Tries those that `known` leaves open, in turn. llama.cpp may abort on any of them."""
    try:
        with captured_log() as log:
            model = load_weights(ModelSettings(path), (), lambda _: True, True, log)
    except InputError as error:
        if known.probed:  # it has loaded before, so this says nothing of a setting
            raise
        yield Probed(Probe(), refusal=str(error))
        return
    try:
        while probe := known.next_of(probes):
            try:
                probed = _open(model, path, probe)
            except (InputError, OutOfMemoryError) as error:
                if isinstance(error, OutOfMemoryError) and probe == Probe(probe.kv_type):
                    raise  # at the smallest context, the machine is at fault
                probed = Probed(probe, refusal=str(error))
            known = known.plus(probed)
            yield probed
    finally:
        llama.llama_model_free(model)


def _open(model: Any, path: Path, probe: Probe) -> Probed:
    with captured_log() as log:
        settings = ModelSettings(path, kv_type=probe.kv_type)
        context = open_context(model, settings, probe.context, 1, probe.snapshots, log)
        writes = llama.llama_get_memory(context) and not llama.llama_model_has_encoder(model)
        text = "".join(log.text)
        llama.llama_free(context)
    if not writes:
        raise InputError(f"{path.name} is not a chat model: it does not write token by token.")
    cache = sum(map(float, _CACHE.findall(text)))
    for rows, width, copies, layers in _COMPRESSOR.findall(text):
        cache += 2 * 4 * int(rows) * int(width) * (1 + int(copies)) * int(layers) / MIB
    compute = max(map(float, _COMPUTE.findall(text)), default=0)
    return Probed(probe, round(cache * MIB), round(compute * MIB))
