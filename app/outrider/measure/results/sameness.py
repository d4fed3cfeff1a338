"""Whether the lanes gave the same answer, in a badge and a sentence."""

import json
from dataclasses import dataclass
from typing import Literal

from outrider.engine.measuring import END_OF_ANSWER
from outrider.measure.results.records import Fork, Race
from outrider.measure.results.wording import LANE_NAMES

Outcome = Literal["identical", "rounding", "unexpected", "unexamined", "unknown"]

_REPORT = "Switch speculation off for this model, and report it with the JSON export."
_BADGES: dict[Outcome, str] = {
    "identical": "Identical answers",
    "rounding": "Differs by rounding",
    "unexpected": "Unexpected difference",
    "unexamined": "Answers differ",
    "unknown": "Not compared",
}


@dataclass(frozen=True, slots=True)
class Sameness:
    outcome: Outcome
    detail: str
    by_construction: bool = False  # identical, on kernels that leave no other way

    @property
    def badge(self) -> str:
        return "Identical by construction" if self.by_construction else _BADGES[self.outcome]


def sameness(race: Race) -> Sameness:
    same_bits = race.setup.loaded.same_bits
    if race.forks and same_bits:
        fork = race.fork("on") or race.forks[0]
        why = "These kernels round alike at every width, so rounding does not explain this."
        return Sameness("unexpected", f"{_facts(fork)} {why} {_REPORT}")
    if race.forks:
        worst = min(race.forks, key=lambda fork: (fork.outcome != "unexpected", fork.lane != "on"))
        return Sameness(worst.outcome, _explain(worst))
    off = race.answers("off")
    finished = [off[repeat] for repeat in race.answers("on") if repeat in off]
    if not finished:
        return Sameness("unknown", "No two runs finished, so the answers could not be compared.")
    detail = f"All {len(finished[0].tokens):,} tokens are the same in every finished run."
    why = " They must be: with these kernels a token's scores are the same bits however many share its pass."
    return Sameness("identical", detail + why * same_bits, same_bits)


def _place(fork: Fork) -> str:
    subject = "The answers part" if fork.lane == "on" else f"{LANE_NAMES[fork.lane]} part from draft off"
    return f"{subject} at token {fork.index + 1:,}"


def _facts(fork: Fork) -> str:
    if (evidence := fork.evidence) is None:
        return f"{_place(fork)}."
    edge = " at the edge of a sampling filter" if evidence.at_filter_edge else ""
    return (
        f"{_place(fork)}: {_quoted(evidence.off_piece)} without guesses, "
        f"{_quoted(evidence.other_piece)} with them, a score gap of {evidence.gap:.3f}{edge}."
    )


def _explain(fork: Fork) -> str:
    facts, evidence = _facts(fork), fork.evidence
    if evidence is None:
        return f"{facts} The race was stopped before the cause was looked into."
    if fork.outcome == "rounding":
        return (
            f"{facts} Checking several tokens at once moves this model's scores by up to "
            f"{evidence.drift:.3f}, so the near-tie fell the other way. Both are the main model's own answer."
        )
    return (
        f"{facts} Rounding moves this model's scores by only {evidence.drift:.3f}, so it does not explain "
        f"this. {_REPORT}"
    )


def _quoted(piece: str) -> str:
    return piece if piece == END_OF_ANSWER else json.dumps(piece, ensure_ascii=False)
