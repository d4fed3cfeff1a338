"""An answer's rounds in the small form that is kept, and the figures that follow from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from outrider.decoding.records import Origin
from outrider.records import Answer, Round, rate

# One letter per origin keeps a long answer's rounds small, in memory and in the store.
LETTERS = {Origin.MAIN: "m", Origin.DRAFT: "d", Origin.COPY: "c"}


class Step(NamedTuple):
    """A round as it is kept. It has a duration and no clock time, so a continued answer just adds more."""

    lengths: list[int]  # characters of text for each token
    guesses: str  # a letter for each guess that was checked
    kept: int
    seconds: float
    draft_seconds: float
    check_seconds: float
    activity: str
    read_prompt: bool
    draft_activity: str = ""  # what the draft did, or why it sat out
    leaves: int = 0  # the last so many guesses were runners-up that were not kept

    @classmethod
    def of(cls, this: Round, previous: Round | None) -> Self:
        return cls(
            lengths=[len(piece) for piece in this.pieces],
            guesses="".join(LETTERS[origin] for origin in this.guesses),
            kept=this.kept,
            seconds=round(this.elapsed - (previous.elapsed if previous else 0), 6),
            draft_seconds=round(this.draft_seconds, 6),
            check_seconds=round(this.check_seconds, 6),
            activity=this.activity,
            read_prompt=previous is None,
            draft_activity=this.draft_activity or "",
            leaves=this.leaves,
        )

    @property
    def origins(self) -> str:
        """A letter for each character. One that is split over tokens takes the last token's origin."""
        letters = self.guesses[: self.kept] + LETTERS[Origin.MAIN]
        return "".join(letter * length for letter, length in zip(letters, self.lengths, strict=False))


@dataclass(slots=True)
class Totals:
    """Sums over the rounds, so that an answer's figures show without reading them. Times omit the prompt."""

    tokens: int = 0
    timed_tokens: int = 0
    guessed: int = 0
    kept: int = 0
    seconds: float = 0
    draft_seconds: float = 0
    check_seconds: float = 0
    first_token_seconds: float | None = None
    # Of `guessed` and `kept`. Answers stored by 0.1.0 have these at 0.
    drafted: int = 0
    drafted_kept: int = 0
    copied: int = 0
    copied_kept: int = 0
    leaves: int = 0
    # How many rounds the draft spent on each activity.
    draft_rounds: dict[str, int] = field(default_factory=dict)

    rounds: int = 0  # of those that are timed

    def add(self, step: Step) -> None:
        self.tokens += len(step.lengths)
        self.guessed += len(step.guesses)
        self.kept += step.kept
        self.drafted += step.guesses.count(LETTERS[Origin.DRAFT])
        self.drafted_kept += step.guesses.count(LETTERS[Origin.DRAFT], 0, step.kept)
        self.copied += step.guesses.count(LETTERS[Origin.COPY])
        self.copied_kept += step.guesses.count(LETTERS[Origin.COPY], 0, step.kept)
        self.leaves += step.leaves
        if step.draft_activity:
            self.draft_rounds[step.draft_activity] = self.draft_rounds.get(step.draft_activity, 0) + 1
        if self.first_token_seconds is None:
            self.first_token_seconds = step.seconds
        if not step.read_prompt:
            self.rounds += 1
            self.timed_tokens += len(step.lengths)
            self.seconds += step.seconds
            self.draft_seconds += step.draft_seconds
            self.check_seconds += step.check_seconds

    @property
    def by_source(self) -> dict[str, tuple[int, int]]:
        """Guesses kept and checked, for each source that made any."""
        counts = {"draft": (self.drafted_kept, self.drafted), "copies": (self.copied_kept, self.copied)}
        return {source: pair for source, pair in counts.items() if pair[1]}

    @property
    def tokens_per_second(self) -> float | None:
        return rate(self.timed_tokens, self.seconds)


class PlainSpeed:
    """An estimate of an answer's speed with no guesses.

    It scales each of the answer's own checks down to a single token, so a busy machine slows both alike.
    """

    def __init__(self, check_costs: Sequence[float]) -> None:
        """`check_costs` is what checking 0, 1, 2... guesses costs, in any unit."""
        # The planner pads a chain to a greater width where that is cheaper.
        self._check_costs = [check_costs[0], *(min(check_costs[n:]) for n in range(1, len(check_costs)))]
        self._rounds, self._seconds = 0, 0.0

    def add(self, step: Step) -> None:
        if not step.read_prompt:
            self._rounds += 1
            self._seconds += step.check_seconds * self._check_costs[0] / self._check_costs[len(step.guesses)]

    @property
    def tokens_per_second(self) -> float | None:
        return rate(self._rounds, self._seconds)


def steps_of(rounds: Sequence[Round]) -> Iterator[Step]:
    return map(Step.of, rounds, [None, *rounds])


def plain_speed(answer: Answer) -> float | None:
    estimate = PlainSpeed(answer.prompt.check_costs)
    for step in steps_of(answer.rounds):
        estimate.add(step)
    return estimate.tokens_per_second
