"""Rewinding and saving each kind of cache. `rewind` returns the length that is left, which may be less."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from outrider.models.gguf.architectures import JOURNALLED
from outrider.runtime.kernels import context as kernels
from outrider.runtime.kernels import plugin
from outrider.runtime.library import architecture_of, llama
from outrider.runtime.saved_state import Checkpoint, Reach, SavedState, get_state, set_state, state_size
from outrider.settings import BATCH_TOKENS, MAX_CHECK_ROWS, MAX_GUESSES

_CELLS_STEP = 256  # llama.cpp rounds a cache up to this
_PARTIAL_ONLY = 1  # the recurrent and sliding state, without the full-attention cache


class AttentionCache:
    """Plain or sliding-window attention: any tail can be cut off, while the window behind it survives."""

    free_rewind = BATCH_TOKENS

    def __init__(self, model: Any, context: Any) -> None:
        self._context = context
        self._memory = llama.llama_get_memory(context)
        self._window: int = llama.llama_model_n_swa(model)
        self._sequences: int = llama.llama_n_seq_max(context)
        # Asked for one sequence, llama.cpp leaves out the cells behind a window. A rewind needs those, and
        # without them the rest would come back in other cells.
        self._saved_sequence = -1 if self._window and not _is_recurrent(model) else 0
        # Position p has cell p % ring, until a rewind crosses the ring's end: llama.cpp goes on at cell 0.
        self.ring = -(-(self._window + BATCH_TOKENS) // _CELLS_STEP) * _CELLS_STEP if self._window else 0
        self.keeps_order = True  # a token's cell depends on its position alone

    def checkpoint(self, length: int, lasting: bool = False) -> None:
        pass

    def rewind(self, length: int, trusted: bool = True) -> int:
        """Not `trusted` means that a pass was cut short, and left who knows what beyond `length`."""
        every = -1 if self._sequences > 1 else 0
        if length and llama.llama_memory_seq_rm(self._memory, every, length, -1) and self._has_window(length):
            return length
        return self._clear()

    def graft(self, start: int, end: int, holders: Sequence[int]) -> None:
        """Of a tree that begins at `start`, give every sequence the path that `holders` have up to `end`."""
        llama.llama_memory_seq_rm(self._memory, -1, end, -1)
        for sequence in range(self._sequences) if end > start else ():
            if sequence not in holders:
                llama.llama_memory_seq_rm(self._memory, sequence, start, -1)
                llama.llama_memory_seq_cp(self._memory, holders[0], sequence, start, -1)

    def reach(self, length: int) -> Reach:
        oldest = llama.llama_memory_seq_pos_min(self._memory, 0) if self._window else 0
        return Reach(oldest + self._window - 1 if oldest > 0 else 0)

    def state_size(self) -> int:
        return state_size(self._context, self._saved_sequence)

    def save(self, tokens: list[int]) -> SavedState | None:
        state = get_state(self._context, self._saved_sequence)
        return None if state is None else SavedState(tokens, self.reach(len(tokens)), state, None)

    def restore(self, saved: SavedState) -> bool:
        """A failure leaves the cache empty."""
        self._clear()  # so that the cells come back in their order, from the first on
        if not set_state(self._context, saved.state):
            self._clear()
            return False
        for sequence in range(1, self._sequences):
            llama.llama_memory_seq_cp(self._memory, 0, sequence, -1, -1)
        return True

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
        self.keeps_order = not self._window  # a checkpoint brings a window back in other cells
        # Ours work out the processor's snapshots only when llama.cpp comes to need them.
        self._kernels = kernels.of_newest_context()
        if self._kernels:
            self._kernels.note_passes(1 + self.free_rewind)
        # The latest checkpoint serves a rejection; the lasting one, near the prompt's end, a regenerate.
        self._checkpoints: dict[bool, Checkpoint] = {}

    def reach(self, length: int) -> Reach:
        return Reach(length, tuple(each.length for each in self._checkpoints.values()))

    def checkpoint(self, length: int, lasting: bool = False) -> None:
        held, spare = self._checkpoints.get(lasting, (0, None))
        if length in (0, held):
            return
        self._checkpoints.pop(lasting, None)
        self._settle()
        # A saved state may share the lasting one.
        state = get_state(self._context, 0, _PARTIAL_ONLY, None if lasting else spare)
        if state is not None:
            self._checkpoints[lasting] = Checkpoint(length, state)

    def rewind(self, length: int, trusted: bool = True) -> int:
        self._checkpoints = {key: each for key, each in self._checkpoints.items() if each.length <= length}
        if trusted and length and self._cut(length):
            return length
        self._settle()
        if self._checkpoints:
            length, state = max(self._checkpoints.values(), key=lambda each: each.length)
            restored = set_state(self._context, state, _PARTIAL_ONLY)
            # The checkpoint leaves a hybrid's attention layers as they were: cut those too.
            if restored and llama.llama_memory_seq_rm(self._memory, 0, length, -1):
                return length
        self._checkpoints.clear()
        return self._clear()

    def state_size(self) -> int:
        lasting = self._checkpoints.get(True)
        return super().state_size() + (lasting.state.nbytes if lasting else 0)

    def save(self, tokens: list[int]) -> SavedState | None:
        self._settle()
        saved, lasting = super().save(tokens), self._checkpoints.get(True)
        if saved is None:
            return None
        reach = Reach(len(tokens), (lasting.length,) if lasting else ())
        return replace(saved, reach=reach, checkpoint=lasting)

    def restore(self, saved: SavedState) -> bool:
        self._settle()
        restored = super().restore(saved)
        self._checkpoints = {True: saved.checkpoint} if restored and saved.checkpoint else {}
        return restored

    def _cut(self, length: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, 0, length, -1))

    def _settle(self) -> None:
        if self._kernels:
            self._kernels.settle()


class _HybridMemory(ctypes.Structure):
    """The head of llama_memory_hybrid in the pinned version, which is the only one that our kernels take."""

    _fields_ = tuple((name, ctypes.c_void_p) for name in ("methods", "hparams", "attention", "recurrent"))


class JournalledCache(RecurrentCache):
    """A gated DeltaNet hybrid that is wholly on our kernels needs no snapshots: they take tokens back."""

    def __init__(self, model: Any, context: Any) -> None:
        super().__init__(model, context)
        assert self._kernels
        self._take_back, self.free_rewind = self._kernels.take_back, MAX_GUESSES
        self._kernels.note_passes(MAX_CHECK_ROWS)
        # Asked through the whole, llama.cpp would move the attention's positions too.
        self._recurrent = _HybridMemory.from_address(self._memory).recurrent

    def _cut(self, length: int) -> bool:
        surplus = llama.llama_memory_seq_pos_max(self._recurrent, 0) + 1 - length
        if surplus > 0 and self._take_back(surplus):
            llama.llama_memory_seq_add(self._recurrent, 0, 0, -1, -surplus)
        return super()._cut(length)


def _is_recurrent(model: Any) -> bool:
    return bool(llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model))


def takes_trees(model: Any) -> bool:
    """A sliding window never reuses a cell that sequences share, and a recurrent state splits the pass."""
    return not _is_recurrent(model) and not llama.llama_model_n_swa(model)


def cache_kind(model: Any, rewinds_on_processor: bool) -> type[AttentionCache]:
    """To be made right after its context. The flag is for a model that checks guesses, and uses no card."""
    if rewinds_on_processor and plugin.enabled() and architecture_of(model) in JOURNALLED:
        return JournalledCache
    return RecurrentCache if _is_recurrent(model) else AttentionCache
