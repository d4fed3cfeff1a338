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
    free_rewind: int  # a pass can lose this many tokens at no cost; more means a checkpoint and a replay

    def decode(self, tokens: Sequence[int], rows: int) -> Logits:
        """Append `tokens` in one pass and return the logits after each of the last `rows`.

        The array is valid until the next call. Raises `CancelledError`.
        """

    def read(
        self, tokens: Sequence[int], on_progress: Callable[[float], None] | None = None, prompt: bool = False
    ) -> Logits:
        """Append any number of tokens and return the logits after the last. Raises `CancelledError`.

        The end of a `prompt` is a place that a later answer is likely to rewind to.
        """

    def checkpoint(self) -> None:
        """Note that a rewind to here, or a little beyond, is likely."""

    def rewind(self, length: int) -> None:
        """Keep at most `length` tokens. Some caches must go back further: see `tokens` afterwards."""


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two texts have in common at their start."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
