"""Which guesser a main model should have, when the user has named none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from outrider.fit.estimate.fallback import changed, fastest_placement, pace, with_builtin_draft, without_draft
from outrider.fit.estimate.placement import make_plan
from outrider.fit.estimate.plan import Question
from outrider.models import starter
from outrider.models.catalogue import listed, listed_name, usual_draft
from outrider.models.gguf.info import ModelInfo
from outrider.models.library import DraftCandidate
from outrider.models.library.pairing import check_pair
from outrider.settings import ModelSettings

_CLEAR_GAIN = 1.05  # by the estimate: what a download, or leaving the cards, has to be worth


def helpful_guessers(question: Question, candidates: Sequence[DraftCandidate]) -> Iterator[ModelInfo]:
    """Those at hand that fit: its own head, a head's file, a draft of its family, then any small model."""
    alone = without_draft(question)
    if own := with_builtin_draft(alone).draft:
        yield own
    in_vain = set()  # whole models come smallest first, so after one that fails its like need no trying
    for each in candidates:
        draft, through_text = each.entry.info, each.pairing.through_text
        if not (draft and each.pairing.can_help) or draft.path == alone.main.path or through_text in in_vain:
            continue
        if make_plan(with_guesser(alone, draft)).spare >= 0 or _gain(alone, draft) >= _CLEAR_GAIN:
            yield draft
        elif not draft.head:
            in_vain.add(through_text)


def guesser_to_download(question: Question, candidates: Sequence[DraftCandidate]) -> ModelInfo | None:
    """The catalogue's draft of the family, or else the starter's. None unless it should clearly gain."""
    alone = without_draft(question)
    at_hand = {listed_name(each.entry.info) for each in candidates if each.entry.info}
    small = listed(starter.DRAFT_LISTED, starter.DRAFT_FORMAT)
    usual = usual_draft(alone.main)
    for draft in (usual, small) if usual and usual.is_listed and usual.name != small.name else (small,):
        is_new = draft.name not in at_hand
        if is_new and check_pair(alone.main, draft).can_help and _gain(alone, draft) >= _CLEAR_GAIN:
            return draft
    return None


def chosen_text(main: ModelInfo, draft: ModelInfo) -> str:
    if draft.head and draft.head.built_in:
        return "Chose the model's own MTP layers as its draft."
    why = "it has the same vocabulary"
    if draft.head:
        why = f"this {draft.head.label} has the right shape"
    elif check_pair(main, draft).through_text:
        why = "it is small, and works through text"
    return f"Chose {draft.label} as the draft: {why}."


def with_guesser(question: Question, draft: ModelInfo, gpu_layers: int | None = None) -> Question:
    return replace(changed(question, draft=ModelSettings(draft.path, gpu_layers)), draft=draft)


def _gain(alone: Question, draft: ModelInfo) -> float:
    """0 if the two do not fit."""
    placed = fastest_placement(with_guesser(alone, draft))
    return pace(*placed) / pace(*fastest_placement(alone)) if placed[1].spare >= 0 else 0
