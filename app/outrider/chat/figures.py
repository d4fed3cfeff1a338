"""The numbers and sentences that describe an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from outrider.chat.answer_record import LETTERS, AnswerRecord, Step, Totals
from outrider.decoding.records import Origin
from outrider.units import measured_rate

MAX_POINTS = 60
_SPEED_WINDOW_SECONDS = 1.5
_ENDINGS = {
    None: "Interrupted: this answer is not complete.",
    "stopped": "Stopped.",
    "length": "Cut off at the token limit.",
    "context": "Cut off: the context is full. Raise it in the model settings, or start a new chat.",
    "end": "",
}


def gain_text(record: AnswerRecord) -> str:
    speed, plain = record.totals.tokens_per_second, record.plain_speed
    if not (speed and plain and record.totals.guessed):
        return ""
    return f"{speed / plain:.1f}× (est.) against {measured_rate(plain)} tok/s with no guesses"


def kept_text(totals: Totals) -> str:
    return f"{totals.kept / totals.guessed:.0%} of guesses kept" if totals.guessed else "no guesses"


def summary(record: AnswerRecord) -> str:
    """The line under an answer."""
    totals = record.totals
    if not totals.tokens:
        return ""
    speed = totals.tokens_per_second
    parts = [
        f"{measured_rate(speed)} tok/s" if speed else "",
        "speculation off" if record.speculation == "off" else kept_text(totals),
        f"{totals.tokens:,} token{'s' * (totals.tokens != 1)}",
    ]
    return " · ".join(filter(None, parts))


def details(record: AnswerRecord) -> str:
    models, sampling, totals = record.models, record.sampling, record.totals
    lines = [
        f"Main model: {models.main.path.name}",
        f"Draft: {models.draft.path.name if models.draft else 'none'}",
        f"Speculation: {record.speculation}",
        f"Temperature {sampling.temperature:g}, top-k {sampling.top_k}, top-p {sampling.top_p:g}, "
        f"min-p {sampling.min_p:g}, repetition penalty {sampling.repeat_penalty:g}",
        f"Seed: {sampling.seed}",
        f"Guesses kept (acceptance rate): {totals.kept:,} of {totals.guessed:,}" if totals.guessed else "",
        f"First token after {totals.first_token_seconds:.2f} s" if totals.first_token_seconds else "",
        gain_text(record),
    ]
    return "\n".join(filter(None, lines))


def remarks(record: AnswerRecord) -> str:
    """What the user should know about an answer that has ended."""
    count = record.dropped_messages
    dropped = f"To fit the context, the model was not shown the first {count} message{'s' * (count != 1)}."
    return " ".join(filter(None, [_ENDINGS[record.stop], dropped if count else ""]))


def time_shares(totals: Totals) -> tuple[float, float, float]:
    """Drafting, checking and the rest, as fractions of the time after the prompt."""
    whole = max(totals.seconds, totals.draft_seconds + totals.check_seconds)
    if not whole:
        return 0, 0, 0
    draft, check = totals.draft_seconds / whole, totals.check_seconds / whole
    return draft, check, max(0, 1 - draft - check)


@dataclass(slots=True)
class _Bin:
    rounds: int = 0
    tokens: int = 0
    seconds: float = 0
    drafted: int = 0
    copied: int = 0
    guessed: int = 0


@dataclass(slots=True)
class Series:
    """An answer's rounds for the charts. Neighbours merge as it grows, so drawing never gets dearer."""

    width: int = 1  # rounds in each point
    _bins: list[_Bin] = field(default_factory=list)
    _seen: int = 0

    def extend(self, steps: Sequence[Step]) -> None:
        """Take all of the answer's rounds so far."""
        for step in steps[self._seen :]:
            if not step.read_prompt:
                self._add(step)
        self._seen = len(steps)

    def speeds(self) -> tuple[list[float], list[float]]:
        """Seconds, and tokens per second over the moments before each."""
        times, speeds, clock = [], [], 0.0
        for index, each in enumerate(self._bins):
            clock += each.seconds
            tokens, seconds = 0, 0.0
            while index >= 0 and seconds < _SPEED_WINDOW_SECONDS:
                tokens, seconds = tokens + self._bins[index].tokens, seconds + self._bins[index].seconds
                index -= 1
            times.append(clock)
            speeds.append(tokens / seconds if seconds else 0)
        return times, speeds

    def guesses(self) -> tuple[list[float], list[float], list[float]]:
        """A round's guesses on average, stacked: kept from the draft, all kept, all checked."""
        return (
            [each.drafted / each.rounds for each in self._bins],
            [(each.drafted + each.copied) / each.rounds for each in self._bins],
            [each.guessed / each.rounds for each in self._bins],
        )

    def _add(self, step: Step) -> None:
        if not self._bins or self._bins[-1].rounds == self.width:
            if len(self._bins) == MAX_POINTS:
                self._halve()
            self._bins.append(_Bin())
        last = self._bins[-1]
        copied = step.guesses.count(LETTERS[Origin.COPY], 0, step.kept)
        last.rounds += 1
        last.tokens += len(step.lengths)
        last.seconds += step.seconds
        last.drafted += step.kept - copied
        last.copied += copied
        last.guessed += len(step.guesses)

    def _halve(self) -> None:
        self.width *= 2
        self._bins = [
            _Bin(*(getattr(left, name) + getattr(right, name) for name in _Bin.__slots__))
            for left, right in zip(self._bins[::2], self._bins[1::2], strict=True)
        ]
