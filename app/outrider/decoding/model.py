"""All that the algorithm knows of a model."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


class Model(Protocol):
    vocabulary_size: int
    context_size: int
    tokens: list[int]  # what the cache holds; callers only read it

    def decode(self, tokens: Sequence[int], rows: int) -> Logits:
        """Append `tokens` in one pass and return the logits after each of the last `rows`.

        The array is valid until the next call.
        """

    def read(self, tokens: Sequence[int], on_progress: Callable[[float], None] | None = None) -> Logits:
        """Append any number of tokens and return the logits after the last. Raises `CancelledError`."""

    def checkpoint(self) -> None:
        """Note that a rewind to here, or a little beyond, is likely."""

    def rewind(self, length: int) -> None:
        """Keep at most `length` tokens. Some caches must go back further: see `tokens` afterwards."""
