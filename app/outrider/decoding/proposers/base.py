"""What a proposer is. Past its first `known` tokens, a text holds guesses that are not yet verified."""

from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from outrider.decoding.model import Logits, OnProgress, Pass
from outrider.decoding.sampling import Ranking, Sampler
from outrider.settings import MAX_GUESSES

Features = tuple[str, ...]  # facts that bear on a guess's chance. The first names its source


class Candidate(NamedTuple):
    token: int
    features: Features


class Bins:
    """Makes a feature of a number."""

    def __init__(self, name: str, *edges: float) -> None:
        self._edges = edges
        self._features = [f"{name}: under {edges[0]}", *[f"{name}: from {edge}" for edge in edges]]

    def __call__(self, value: float) -> str:
        return self._features[bisect(self._edges, value)]


class Proposer(ABC):
    @abstractmethod
    def propose(self, text: list[int], known: int) -> list[Candidate]:
        """Candidates for the token after `text`."""


class Shortlist(Protocol):
    """Spares a drafter the logits of unlikely tokens, which then get very low ones."""

    def clear(self) -> None:
        """Back to every token, until the next text's first update."""

    def update(self, text: Sequence[int], logits: Logits) -> None:
        """The verified text has grown. Its last token was picked from these logits of the main model."""


class Drafter(Proposer):
    """A proposer that runs a model, and so takes time. It outlives an answer.

    It gives its own pick first, as `ranked` does. Within a round, each text extends the one before.
    """

    depth = MAX_GUESSES  # the most guesses in a round
    is_block = False  # a round's first pass makes all its guesses
    passes_a_guess = 1.0  # of late, where a guess may take several that `passes` cannot foresee
    reads_along = False  # see `read_along`
    taps: tuple[int, ...] = ()  # the main model's layers whose hidden rows `observe` wants
    shortlist: Shortlist | None = None

    @abstractmethod
    def start(self, sampler: Sampler, length: int | None) -> None:
        """An answer begins, perhaps with a fixed `length`."""

    @abstractmethod
    def passes(self, text: list[int], known: int) -> list[int]:
        """The widths of the passes that `propose` would make now. The first reads its backlog."""

    @abstractmethod
    def prefill(self, text: list[int], known: int, count: int, on_progress: OnProgress | None) -> None:
        """Read `count` tokens of that backlog, which is longer."""

    @abstractmethod
    def clear(self) -> None:
        """Empty its cache."""

    def passes_made(self, foreseen: list[int]) -> list[int]:
        """The widths of the passes that the last `propose` did make."""
        return foreseen

    def read_along(self, text: list[int], known: int, ahead: int) -> None:
        """Read the text in one pass, so that `propose` needs none before or after its last `ahead` tokens."""
        raise NotImplementedError

    def hint(self, logits: Logits | None) -> None:
        """The main model's row that the last verified token was picked from, valid until its next pass."""

    def resume(self, prompt: Sequence[int], cached: int) -> int:
        """The main model has so many tokens of the prompt. Fewer, if `observe` must see some again."""
        return cached

    def observe(self, seen: Pass, text: Sequence[int]) -> None:
        """With `taps`, it is shown every pass of the main model, the prefill's too."""

    @property
    def is_foreign(self) -> bool:
        """It was probably made for another model."""
        return False


RANKS = 8
_CONFIDENCE = Bins("confidence", 0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 0.99)
_SHARE = Bins("share", 0.025, 0.05, 0.1, 0.18, 0.28)
_LEAST_SHARE = 0.01  # a runner-up with less is not worth a row on any device


def ranked(ranking: Ranking, *features: str) -> list[Candidate]:
    """A model's pick, which has the `features` too, then its runners-up."""
    (pick, confidence), *others = zip(*ranking, strict=True)
    return [
        Candidate(pick, ("draft", _CONFIDENCE(confidence), *features)),
        *[Candidate(token, ("runner-up", _SHARE(share))) for token, share in others if share > _LEAST_SHARE],
    ]
