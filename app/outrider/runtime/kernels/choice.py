"""Decides whose CPU kernels run in this process."""

import platform
import time
from contextlib import ExitStack, suppress
from ctypes import c_bool
from dataclasses import dataclass
from typing import Literal

import numpy as np

from outrider.json_files import read_cache, write_cache
from outrider.runtime.kernels import plugin
from outrider.runtime.kernels.graph import Graph, call, repacking_buffer_types
from outrider.runtime.library import llama
from outrider.units import MIB

# A Q4_K matrix that outgrows the caches of most processors, at the widths of a step, a check and a prompt.
_ROWS, _DEPTH, _BLOCK_BYTES, _WIDTHS = 8192, 4096, 144, (1, 4, 8, 32)
_REPEATS = 3
_WORTH_TIMING = 256 * MIB  # a smaller model is quick on either
_CACHE = "kernels.json"

_CLEAR_LEAD = 1.15  # noise must not cost the user the same answer with and without guesses

clock = time.perf_counter


@dataclass(frozen=True, slots=True)
class KernelChoice:
    kernels: Literal["own", "stock"]
    note: str = ""  # why llama.cpp's run, unless they were asked for


def use(wish: Literal["auto", "own", "stock"], threads: int, model_bytes: int) -> KernelChoice:
    """Applies to the models that are loaded from now on."""
    try:
        own = plugin.installed()
    except plugin.NoKernelsError as error:
        return KernelChoice("stock") if wish == "stock" else _unavailable(error)
    choice = KernelChoice("stock" if wish == "stock" else "own")
    if (
        wish == "auto"
        and model_bytes > _WORTH_TIMING
        and (lead := _remembered_lead(own, threads)) > _CLEAR_LEAD
    ):
        choice = _outrun(lead)
    own.enabled.value = choice.kernels == "own"
    return choice


def foresee(threads: int) -> KernelChoice:
    """What `auto` would take, always with the reason. It times nothing, and changes nothing."""
    try:
        plugin.installed()
    except plugin.NoKernelsError as error:
        return _unavailable(error)
    lead = read_cache(_CACHE, 1).get(_machine(threads))
    build = f"This processor takes their {plugin.usable_variants()[0]} build"
    if not isinstance(lead, float):
        return KernelChoice("own", f"{build}. The first large model will time them against llama.cpp's.")
    if lead > _CLEAR_LEAD:
        return _outrun(lead)
    return KernelChoice("own", f"{build}, which measured {1 / lead:.2f}× as fast as llama.cpp's.")


def _unavailable(error: plugin.NoKernelsError) -> KernelChoice:
    return KernelChoice("stock", f"Outrider's own cannot run: {error}.")


def _outrun(lead: float) -> KernelChoice:
    return KernelChoice("stock", f"They measured {lead:.2f}× as fast as Outrider's own on this processor.")


def _machine(threads: int) -> str:
    return ascii((platform.node(), llama.__version__, llama.llama_print_system_info(), threads))


def inexact_nodes() -> int | None:
    """How many operations so far may round otherwise at another width. None with llama.cpp's kernels."""
    with suppress(plugin.NoKernelsError):
        if (own := plugin.installed()).enabled:
            return own.inexact_nodes.value
    return None


def _remembered_lead(own: plugin.Plugin, threads: int) -> float:
    machine, known = _machine(threads), read_cache(_CACHE, 1)
    if not isinstance(lead := known.get(machine), float):
        write_cache(_CACHE, 1, known | {machine: (lead := stock_lead(own, threads))})
    return lead


def stock_lead(own: plugin.Plugin, threads: int) -> float:
    """How many times as fast llama.cpp's kernels are at their best, as a geometric mean over the widths."""
    block = np.full(_BLOCK_BYTES, 0x1C, np.uint8)  # any ordinary numbers will do
    weights = np.tile(block, _ROWS * _DEPTH // 256)
    with ExitStack() as stack:
        sides = []
        for own.enabled.value in (True, False):
            graph = stack.enter_context(Graph(threads))
            home = None if own.enabled else next(filter(_takes_q4_k, repacking_buffer_types()), None)
            matrix = graph.fill(graph.tensor(llama.GGML_TYPE_Q4_K, _ROWS, _DEPTH), weights, home)
            sides.append((graph, [graph.of(_product(graph, matrix, width)) for width in _WIDTHS]))
        seconds = np.empty((_REPEATS, len(_WIDTHS), 2))
        for repeat, width, side in np.ndindex(seconds.shape):
            graph, products = sides[side]
            began = clock()
            graph.run(products[width])
            seconds[repeat, width, side] = clock() - began
    ours, theirs = np.log(seconds.min(axis=0)).mean(axis=0)
    return float(np.exp(ours - theirs))


def _product(graph: Graph, matrix: int, width: int) -> int:
    x = graph.fill(graph.tensor(llama.GGML_TYPE_F32, width, _DEPTH), np.ones((width, _DEPTH), np.float32))
    return graph.fill(call("mul_mat", graph.context, matrix, x))


def _takes_q4_k(buffer_type: int) -> bool:
    with Graph(1) as graph:
        matrix = graph.fill(graph.tensor(llama.GGML_TYPE_Q4_K, 32, _DEPTH), None, buffer_type)
        return bool(
            call("backend_dev_supports_op", plugin.cpu_device(), _product(graph, matrix, 1), result=c_bool)
        )
