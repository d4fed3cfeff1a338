"""A head's weights and context, and one pass of it."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from outrider.decoding.model import Hidden, Logits
from outrider.errors import CancelledError, InputError, OutOfMemoryError, OutriderError
from outrider.models.gguf.heads import HeadInfo
from outrider.runtime.batch import floats
from outrider.runtime.devices import Backend
from outrider.runtime.kernels.context import of_newest_context
from outrider.runtime.library import captured_log, llama
from outrider.runtime.load_log import placements
from outrider.runtime.loading import chosen_backends, load_weights, open_context
from outrider.runtime.model import LlamaModel, StopFlag
from outrider.settings import HEAD_BATCH_TOKENS, ModelSettings

_MTP_CONTEXT = 1
_NO_MEMORY = -2


class HeadContext:
    """Close it before the main model, whose tensors and cache it may use."""

    def __init__(
        self,
        head: HeadInfo,
        settings: ModelSettings,
        main: LlamaModel,
        threads: int,
        backends: Sequence[Backend],
        stop_flag: StopFlag | None = None,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._name, self._owns_weights = settings.path.name, not head.built_in
        self._stop_flag = stop_flag or ctypes.create_string_buffer(2)
        self.handle: Any = None
        offload, is_mtp = chosen_backends(settings, backends), head.kind in ("mtp", "assistant")

        def progress(fraction: float) -> bool:
            on_progress(fraction)
            return not self._stop_flag.value

        if head.built_in and not main.has_mtp:
            raise InputError(f"{self._name} was loaded without its MTP layers.")
        with captured_log() as log:
            self.model = (
                main.handle
                if head.built_in
                else load_weights(settings, offload, progress, False, log, is_mtp)
            )
            try:
                self.handle = open_context(
                    *(self.model, settings, main.context_size, threads, 0, log),
                    n_batch=HEAD_BATCH_TOKENS,
                    n_ubatch=HEAD_BATCH_TOKENS,
                    ctx_other=main.context,
                    ctx_type=_MTP_CONTEXT if is_mtp else 0,
                    swa_full=head.kind != "assistant",
                )
            except OutriderError:
                self.close()
                raise
        self.kernels = None if offload else of_newest_context()  # ours, if they run all of it
        self.log = "".join(log.text)
        self.placements = placements(self.log, [*offload, backends[-1]])
        self.vocabulary_size = main.vocabulary_size
        self.out_width: int = llama.llama_model_n_embd_out(self.model)
        self.memory = llama.llama_get_memory(self.handle)
        # A batch of rows alone has four blocks of positions under M-RoPE: three alike, and zeros.
        self._positions = (llama.llama_pos * (4 * HEAD_BATCH_TOKENS))()
        self._tokens = (llama.llama_token * HEAD_BATCH_TOKENS)()
        self._wanted = (ctypes.c_int8 * HEAD_BATCH_TOKENS)()
        self._batch = llama.llama_batch(pos=self._positions, logits=self._wanted)

    def run(
        self, position: int, tokens: Sequence[int], rows: Hidden | None, outputs: int, encode: bool = False
    ) -> None:
        """One pass over tokens, hidden rows or both, with output for the last so many."""
        if self._stop_flag.value:
            raise CancelledError
        batch, count = self._batch, len(tokens if rows is None else rows)
        batch.n_tokens, batch.token = count, self._tokens if tokens else None
        positions = range(position, position + count)
        if tokens:
            self._tokens[:count], self._positions[:count] = tokens, positions
        else:
            self._positions[: 4 * count] = [*positions] * 3 + [0] * count
        self._wanted[:count] = [*[0] * (count - outputs), *[1] * outputs]
        batch.embd = None if rows is None else ctypes.pointer(ctypes.c_float.from_buffer(rows.data))
        status = (llama.llama_encode if encode else llama.llama_decode)(self.handle, batch)
        if not outputs:
            llama.llama_synchronize(self.handle)  # so that its time is not taken for the next pass's
        if status == _NO_MEMORY:
            raise OutOfMemoryError(f"Memory ran out while running {self._name}. Try a smaller context.")
        if status:
            raise OutriderError(f"llama.cpp could not run the head of {self._name} (it returned {status}).")

    def logits(self, rows: int) -> Logits:
        return floats(llama.llama_get_logits(self.handle), rows, self.vocabulary_size)

    def hidden(self, rows: int) -> Hidden:
        """Valid until the next pass."""
        return floats(llama.llama_get_embeddings_nextn(self.handle), rows, self.out_width)

    def cut(self, position: int | None) -> None:
        if position is None:
            llama.llama_memory_clear(self.memory, False)
        else:
            llama.llama_memory_seq_rm(self.memory, 0, position, -1)

    def close(self) -> None:
        if self.handle:
            llama.llama_free(self.handle)
        if self.model and self._owns_weights:
            llama.llama_model_free(self.model)
        self.handle = self.model = None
