"""The catalogue's pairs, judged for a machine."""

from dataclasses import dataclass

from outrider.fit.advice.verdict import Verdict, judge
from outrider.fit.estimate.plan import Question
from outrider.fit.estimate.speed import estimate_speeds
from outrider.hardware.device import Device
from outrider.models.catalogue import catalogue, listed
from outrider.models.gguf.info import ModelInfo

CONTEXT = 4096


@dataclass(frozen=True, slots=True)
class SuggestedPair:
    models: tuple[ModelInfo, ...]  # the main model, then its draft if it has one
    note: str
    verdict: Verdict
    tokens_per_second: float | None  # None unless it fits


def suggest_pairs(devices: tuple[Device, ...]) -> list[SuggestedPair]:
    """The largest that fits comes first, and the nearest misses follow those that fit."""
    pairs = []
    for pair in catalogue().pairs:
        main, draft = listed(pair.main), listed(pair.draft) if pair.draft else None
        question = Question.of(main, draft or main.builtin, devices, CONTEXT)
        verdict = judge(question)
        speed = estimate_speeds(question, verdict.plan).expected if verdict.loads else None
        pairs.append(SuggestedPair((main, draft) if draft else (main,), pair.note, verdict, speed))
    return sorted(pairs, key=lambda pair: (not pair.verdict.loads, abs(pair.verdict.plan.spare)))
