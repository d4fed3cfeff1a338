"""The ways to run a model at one context, ranked by their expected speed with speculation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from outrider.fit.estimate import fallback
from outrider.fit.estimate.plan import Plan, Question
from outrider.fit.estimate.speed import Speeds, estimate_speeds
from outrider.hardware.device import HOST_ID
from outrider.models.catalogue import listed, listed_name, usual_draft
from outrider.models.gguf.info import ModelInfo
from outrider.models.library.pairing import check_pair, family_difference
from outrider.settings import ModelSettings

_STEPS_DOWN = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "IQ4_XS", "Q3_K_M", "Q2_K")
_WORTH_A_STEP = 0.95  # a quantisation counts as smaller below this share of the size
_WORTH_ITS_MEMORY = 1.02


@dataclass(frozen=True, slots=True)
class Way:
    question: Question  # with the context and any layer counts filled in
    plan: Plan
    speeds: Speeds
    pace: float  # what it is ranked by; there even when the speeds are unknown

    @property
    def guesser(self) -> Literal["copies", "draft", "head"]:
        """Copies from the conversation join in with the other two."""
        draft = self.question.draft
        return "copies" if draft is None else "head" if draft.head else "draft"

    @property
    def is_whole(self) -> bool:
        """Nothing had to leave the cards, or there are none."""
        on_host = self.plan.main[HOST_ID].layers or self.plan.settings.main.experts_on_cpu
        return not (self.question.cards and on_host)


def rank_ways(
    question: Question, context: int, drafts: Sequence[ModelInfo] = (), library: Sequence[ModelInfo] = ()
) -> list[Way]:
    """Those that fit, fastest first. `drafts` are files that go with the main model, best first.

    Each smaller quantisation brings only its best way, down to the first that is wholly on the cards.
    """
    offered = _drafts(question, drafts)
    ways = []
    for step, main in enumerate((question.main, *_smaller(question.main, library))):
        settings = ModelSettings(main.path, kv_type=question.settings.main.kv_type)
        start = replace(fallback.changed(question, main=settings, context=context), main=main)
        guessers = None, *filter(None, (main.builtin, *offered))
        found = [way for draft in guessers if (way := _way(start, draft))]
        # A guesser that gains next to nothing over copies is not worth its memory.
        least = max((_WORTH_ITS_MEMORY * way.pace for way in found if way.guesser == "copies"), default=0)
        found = [way for way in found if way.guesser == "copies" or way.pace >= least]
        best = sorted(found, key=lambda way: -way.pace)[:1]
        ways += best if step else found
        if step and best and best[0].is_whole:
            break
    return sorted(ways, key=lambda way: -way.pace)


def _way(start: Question, draft: ModelInfo | None) -> Way | None:
    changes = {"builtin_draft": False} if start.main.builtin and not draft else {}
    start = replace(
        fallback.changed(start, draft=draft and ModelSettings(draft.path), **changes), draft=draft
    )
    question, plan = fallback.fastest_placement(start)
    if plan.spare < 0:
        return None
    return Way(question, plan, estimate_speeds(question, plan), fallback.pace(question, plan))


def _drafts(question: Question, files: Sequence[ModelInfo]) -> list[ModelInfo]:
    """The chosen draft, and a smaller one: the library's best, or else the catalogue's. Then heads' files."""
    chosen = (
        question.draft if question.draft and check_pair(question.main, question.draft).compatible else None
    )
    heads = {each.path: each for each in (*files, chosen) if each and each.head and not each.head.built_in}
    offered = [each for each in files if not each.head][:1]
    has_family = offered and not family_difference(question.main, offered[0])
    if not has_family and (usual := usual_draft(question.main)) and not usual.head:
        offered = [usual, *offered]
    if chosen and not chosen.head:
        offered = [chosen, *(each for each in offered if each.parameters < chosen.parameters / 2)]
    return [*offered, *heads.values()]


def _smaller(model: ModelInfo, library: Sequence[ModelInfo]) -> Iterator[ModelInfo]:
    """The same model in fewer bits, largest first. A file at hand stands in for the catalogue's."""
    name = listed_name(model)
    versions = {each: listed(name, each) for each in _STEPS_DOWN} if name else {}
    versions |= {each.quantisation: each for each in library if _same_model(model, each)}
    size = model.file_bytes
    for each in sorted(versions.values(), key=lambda each: -each.file_bytes):
        if each.file_bytes < _WORTH_A_STEP * size:
            size = each.file_bytes
            yield each


def _same_model(one: ModelInfo, other: ModelInfo) -> bool:
    def stem(model: ModelInfo) -> str:
        return model.name.lower().replace(model.quantisation.lower(), "")

    return one.parameters == other.parameters and stem(one) == stem(other) and not other.shape.rough
