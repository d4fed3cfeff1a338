"""The proposer protocol. An instance serves one answer. Past `known`, a text holds unverified guesses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from outrider.decoding.head import HeadState
from outrider.decoding.model import Clock, Logits, OnProgress, Pass, Timed
from outrider.decoding.planning.acceptance import Candidate
from outrider.decoding.planning.prices import DraftCost
from outrider.decoding.proposers.spelling import Piece, no_piece
from outrider.decoding.sampling import Sampler


@dataclass(frozen=True, slots=True)
class Setup:
    main: Timed
    draft: Timed | None
    sampler: Sampler
    clock: Clock
    prompt: Sequence[int]
    extra_texts: Sequence[Sequence[int]] = ()  # that the answer may resemble, such as its earlier versions
    head: HeadState | None = None
    fixed_length: int | None = None
    piece: Piece = no_piece


class Proposer(ABC):
    """One that runs no model: it is asked at every place, and its guesses count as copies."""

    taps: tuple[int, ...] = ()  # the main model's layers whose hidden rows `observe` wants

    @classmethod
    def create(cls, setup: Setup) -> Self | None:
        """None if it has nothing to work with."""
        return cls()

    def resume(self, cached: int) -> int:
        """The main model has so many tokens of the prompt. Fewer, if `observe` must see some again."""
        return cached

    def observe(self, seen: Pass) -> None:  # noqa: B027
        """Called for every pass of the main model, the prefill's too."""

    def hint(self, logits: Logits | None) -> None:  # noqa: B027
        """The row that the text's last token was picked from. None takes it back before the next pass."""

    def meanwhile(self) -> None:  # noqa: B027
        """Called while the main model verifies: the time for work that no guess waits for."""

    @abstractmethod
    def propose(self, text: list[int], known: int) -> list[Candidate]:
        """Candidates for the token after `text`."""


class ModelProposer(Proposer):
    """One that takes time, and is asked only when that pays. Its candidates come best first."""

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        return self.propose_along(text, known, [])[0]

    @abstractmethod
    def propose_along(self, text: list[int], known: int, ahead: list[int]) -> list[list[Candidate]]:
        """Candidates after `text`, then after as many tokens of `ahead` as the same pass can take."""

    @abstractmethod
    def cost(self, text: list[int]) -> DraftCost:
        """Called as a round starts, with verified text only."""

    @abstractmethod
    def catch_up(self, text: list[int], count: int, on_progress: OnProgress | None = None) -> None:
        """Read `count` tokens of the backlog."""

    def skip(self, count: int) -> None:
        """Leave `count` more tokens of the backlog unread, or with 0, none. See `DraftCost.skipped`."""
        raise NotImplementedError

    @abstractmethod
    def end_round(self) -> float:
        """The seconds spent since the last call."""
