"""Rewinding each kind of cache. `rewind` returns the length that is really left, which may be less."""

import ctypes
from typing import Any

from outrider.runtime.library import llama
from outrider.settings import BATCH_TOKENS

_PARTIAL_ONLY = 1  # the recurrent and sliding state, without the full-attention cache


class AttentionCache:
    """Plain or sliding-window attention: any tail can be cut off, while the window behind it survives."""

    free_rewind = BATCH_TOKENS

    def __init__(self, model: Any, context: Any) -> None:
        self._context = context
        self._memory = llama.llama_get_memory(context)
        self._window: int = llama.llama_model_n_swa(model)

    def checkpoint(self, length: int, lasting: bool = False) -> None:
        pass

    def rewind(self, length: int, trusted: bool = True) -> int:
        """Not `trusted` means that a pass was cut short, and left who knows what beyond `length`."""
        if length and llama.llama_memory_seq_rm(self._memory, 0, length, -1) and self._has_window(length):
            return length
        return self._clear()

    def _has_window(self, length: int) -> bool:
        # llama_memory_seq_rm reports success even when the cells now needed have been reused.
        if not self._window:
            return True
        return bool(0 <= llama.llama_memory_seq_pos_min(self._memory, 0) <= max(0, length - self._window + 1))

    def _clear(self) -> int:
        llama.llama_memory_clear(self._memory, False)
        return 0


class RecurrentCache(AttentionCache):
    """Recurrent and hybrid models go back by llama.cpp's snapshots where it has them, else by checkpoint."""

    def __init__(self, model: Any, context: Any) -> None:
        super().__init__(model, context)
        self.free_rewind = llama.llama_n_rs_seq(context)
        # The latest checkpoint serves a rejection; the lasting one, near the prompt's end, a regenerate.
        self._checkpoints: dict[bool, tuple[int, ctypes.Array[ctypes.c_uint8]]] = {}

    def checkpoint(self, length: int, lasting: bool = False) -> None:
        held, state = self._checkpoints.get(lasting, (0, None))
        if length in (0, held):
            return
        size = llama.llama_state_seq_get_size_ext(self._context, 0, _PARTIAL_ONLY)
        if state is None or len(state) != size:
            state = (ctypes.c_uint8 * size)()
        self._checkpoints.pop(lasting, None)
        if llama.llama_state_seq_get_data_ext(self._context, state, size, 0, _PARTIAL_ONLY):
            self._checkpoints[lasting] = length, state

    def rewind(self, length: int, trusted: bool = True) -> int:
        self._checkpoints = {key: saved for key, saved in self._checkpoints.items() if saved[0] <= length}
        if trusted and length and llama.llama_memory_seq_rm(self._memory, 0, length, -1):
            return length
        if self._checkpoints:
            length, state = max(self._checkpoints.values(), key=lambda saved: saved[0])
            restored = llama.llama_state_seq_set_data_ext(self._context, state, len(state), 0, _PARTIAL_ONLY)
            # The checkpoint leaves a hybrid's attention layers as they were: cut those too.
            if restored and llama.llama_memory_seq_rm(self._memory, 0, length, -1):
                return length
        self._checkpoints.clear()
        return self._clear()


def cache_of(model: Any, context: Any) -> AttentionCache:
    recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
    return (RecurrentCache if recurrent else AttentionCache)(model, context)
