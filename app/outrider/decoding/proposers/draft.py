"""A smaller model with the main model's tokenizer."""

from outrider.decoding.model import Logits, Model, OnProgress, shared_length
from outrider.decoding.proposers.base import RANKS, Candidate, Drafter, ranked
from outrider.decoding.sampling import Sampler

_STAND_IN = 0  # for an id that only the main model has


class DraftProposer(Drafter):
    def __init__(self, model: Model, main_vocabulary_size: int) -> None:
        self.model = model
        self._shared_ids = min(model.vocabulary_size, main_vocabulary_size)
        self._verified = 0  # this much of the cache is known to equal the text

    def start(self, sampler: Sampler, length: int | None) -> None:
        self._sampler, self._verified = sampler, 0

    def passes(self, text: list[int], known: int) -> list[int]:
        self._rewind(text, known)
        return [len(text) - len(self.model.tokens)]

    def prefill(self, text: list[int], known: int, count: int, on_progress: OnProgress | None) -> None:
        self._rewind(text, known)
        self._read(text, known, len(self.model.tokens) + count, on_progress)

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        self._rewind(text, known)
        logits = self._read(text, known, len(text))
        return ranked(self._sampler.ranking(logits[: self._shared_ids], text, RANKS))

    def clear(self) -> None:
        self.model.rewind(0)

    def readable(self, tokens: list[int]) -> list[int]:
        return [token if token < self._shared_ids else _STAND_IN for token in tokens]

    def _rewind(self, text: list[int], known: int) -> None:
        """To what the cache shares with the text, but for the last token, whose logits we need."""
        held = self.model.tokens
        shared = min(self._verified, len(held))
        if shared < len(held):
            shared += shared_length(held[shared:], self.readable(text[shared : len(held)]))
        self.model.rewind(min(shared, len(text) - 1))
        self._verified = min(shared, known)

    def _read(self, text: list[int], known: int, end: int, on_progress: OnProgress | None = None) -> Logits:
        model = self.model
        if not model.free_rewind and len(model.tokens) <= known < end:  # a recurrent cache, before a guess
            if len(model.tokens) < known:
                self._read(text, known, known)
            model.checkpoint()
        return model.read(self.readable(text[len(model.tokens) : end]), on_progress)
