"""The whole answer to one question: memory, pairing, speed, warnings and advice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from outrider.fit.advice.remedies import Advice, advise
from outrider.fit.advice.verdict import Verdict, judge, would_swap
from outrider.fit.advice.wording import where_text
from outrider.fit.estimate.fallback import (
    changed,
    pace,
    plan_to_load,
    with_fewer_layers,
    with_main,
    without_draft,
)
from outrider.fit.estimate.measured import Measured
from outrider.fit.estimate.placement import make_plan
from outrider.fit.estimate.plan import Plan, Question
from outrider.fit.estimate.speed import Speeds, estimate_speeds
from outrider.hardware.device import HOST_ID
from outrider.models.gguf.info import ModelInfo
from outrider.models.library import DraftCandidate
from outrider.models.library.pairing import Pairing
from outrider.units import MIB

_WORTHWHILE_GAIN = 1.15
_FAST_ALREADY = 60  # tokens per second


@dataclass(frozen=True, slots=True)
class FitReport:
    question: Question
    verdict: Verdict
    pairing: Pairing | None
    speeds: Speeds
    warnings: tuple[str, ...]
    advice: tuple[Advice, ...]


def make_report(
    question: Question,
    pairing: Pairing | None,
    candidates: Sequence[DraftCandidate] = (),
    measured: Measured | None = None,
    *,
    with_advice: bool = True,
) -> FitReport:
    """Reads no file, so the window can call it at every move of a slider."""
    verdict = judge(question)
    speeds = estimate_speeds(question, verdict.plan, measured)
    warnings = [*_memory_warnings(question, verdict)]
    if pairing and not pairing.compatible:
        verdict, speeds = replace(verdict, mismatched=True), replace(speeds, gains={})
    elif pairing:
        warnings += _draft_warnings(question, verdict, pairing, speeds)
    if not (verdict.loads or verdict.release_bytes):  # what cannot run has no speed
        speeds = replace(speeds, gains={}) if verdict.word == "main-only" else Speeds(None, None, {})
    advice = advise(question, verdict, pairing, suitable_drafts(candidates)) if with_advice else []
    return FitReport(question, verdict, pairing, speeds, tuple(warnings), tuple(advice))


def suitable_drafts(candidates: Sequence[DraftCandidate]) -> list[ModelInfo]:
    return [each.entry.info for each in candidates if each.entry.info and each.pairing.can_help]


def load_warnings(question: Question, plan: Plan) -> list[str]:
    """What to say before a load that follows this plan."""
    warnings = _context_warnings(question, plan)
    if would_swap(plan):
        warnings.append(
            f"System memory is about {-plan.room(plan.devices[-1]) // MIB:,} MiB short, so this may swap and "
            "be very slow. 'outrider fit' suggests what to change."
        )
    return warnings


def fallback_text(question: Question, verdict: Verdict) -> str:
    """What a load would do instead, when the automatic placement has to give something up."""
    if verdict.loads or (plan := plan_to_load(question)).settings == verdict.plan.settings:
        return ""
    swaps = " The system would swap." if would_swap(plan) else ""
    return f"A load would fall back to: {where_text(plan)}.{swaps}"


def _memory_warnings(question: Question, verdict: Verdict) -> list[str]:
    models: list[ModelInfo] = [each for each in (question.main, question.draft) if each]
    warnings = [
        f"The figures for {each.label} are rough, and it may not load: Outrider's rules do not cover this "
        f"'{each.architecture}' file. llama.cpp is asked once the file is on this machine and chosen."
        for each in models
        if each.shape.rough
    ]
    warnings += _context_warnings(question, verdict.plan)
    if text := fallback_text(question, verdict):
        warnings.append(text)
    return warnings


def _context_warnings(question: Question, plan: Plan) -> list[str]:
    trained = question.main.shape.trained_context
    if 0 < trained < plan.context:
        return [f"{question.main.label} was trained on {trained:,} tokens, and gets worse beyond that."]
    return []


def _draft_warnings(question: Question, verdict: Verdict, pairing: Pairing, speeds: Speeds) -> list[str]:
    warnings = []
    if pairing.grade in ("too-large", "swapped"):
        warnings.append("This draft will not help: it is too near the main model's size, or above it.")
    shape = question.main.shape
    if shape.experts > shape.experts_used > 0:
        fast = speeds.main is None or speeds.main.tokens_per_second >= _FAST_ALREADY
        warnings.append(
            f"A draft will hardly help this mixture of experts{', which is fast already' if fast else ''}: "
            f"it reads only {shape.experts_used} of {shape.experts} experts a token; each guess wakes more."
        )
    if _pushes_main_off(question, verdict.plan):
        warnings.append(
            "This draft pushes layers of the main model off the card, which costs more than a draft gains."
        )
    best = max((gain.high for gain in speeds.gains.values()), default=_WORTHWHILE_GAIN)
    if not warnings and best < _WORTHWHILE_GAIN:
        warnings.append("A draft will hardly help here: guessing and checking cost about what they save.")
    return warnings


def _pushes_main_off(question: Question, plan: Plan) -> bool:
    if not (plan.draft.keys() & plan.main.keys()) - {HOST_ID}:
        return False
    question = with_main(changed(question, context=plan.context), gpu_layers=None)
    if not make_plan(question).card_room < 0 <= (alone := make_plan(without_draft(question))).card_room:
        return False
    spilled = with_fewer_layers(question, plan.context)
    return pace(spilled, make_plan(spilled)) < pace(without_draft(question), alone)
