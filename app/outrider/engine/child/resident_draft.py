"""What guesses for the main model in the engine: a draft, or a trained head in its place."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from outrider.decoding.calibration import time_head
from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.planner.costs import CostCurve
from outrider.decoding.proposers.draft import DraftProposer
from outrider.decoding.proposers.head import HeadProposer
from outrider.engine.child.cost_store import CostFile
from outrider.engine.child.resident import COMPILING, Resident
from outrider.engine.child.text_draft import TextDraft
from outrider.fit.estimate.placement import draft_context
from outrider.models.gguf.heads import HeadInfo
from outrider.models.gguf.info import inspect_model
from outrider.models.library.pairing import check_pair
from outrider.records import Placement, Progress
from outrider.runtime.devices import Backend
from outrider.runtime.heads.cache import HeadCache
from outrider.runtime.heads.context import HeadContext
from outrider.runtime.heads.drivers import driver_of
from outrider.runtime.model import LlamaModel, StopFlag
from outrider.runtime.saved_state import Restorable
from outrider.runtime.shortlist import AdaptiveShortlist
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import LoadSettings
from outrider.units import MIB

Placements = tuple[Placement, ...]


@dataclass(frozen=True, slots=True)
class ResidentDraft:
    timed: TimedDrafter
    cost_file: CostFile
    placements: tuple[Placements, Placements]  # the main model's, and its own
    close: Callable[[], None]
    cache: Restorable | None  # to be saved with the main model's
    model: LlamaModel | None = None  # if it shares the main model's tokens
    text: TextDraft | None = None  # if it has another tokenizer


def load_draft(
    settings: LoadSettings,
    head: HeadInfo | None,
    main: LlamaModel,
    backends: Sequence[Backend],
    stop_flag: StopFlag,
    emit: Callable[[Progress], None],
) -> ResidentDraft:
    assert settings.draft
    assert settings.threads
    if not head:
        pair = inspect_model(settings.main.path), inspect_model(settings.draft.path)
        if check_pair(*pair).through_text:
            short = replace(settings, context=draft_context(*pair, main.context_size))
            return _through_text(Resident("draft", settings.draft, short, backends, stop_flag, emit), main)
        draft = Resident("draft", settings.draft, settings, backends, stop_flag, emit)
        model = draft.model
        timed = TimedDrafter(DraftProposer(model, main.vocabulary_size), draft.costs, time.perf_counter)
        if model.kernels:
            timed.drafter.shortlist = AdaptiveShortlist(model.kernels, model.vocabulary_size)
        places = main.placements, model.placements
        return ResidentDraft(timed, draft.cost_file, places, model.close, model, model)

    def on_progress(fraction: float) -> None:
        emit(Progress(f"Loading the {head.label}", fraction))

    on_progress(0.0)
    context = HeadContext(head, settings.draft, main, settings.threads, backends, stop_flag, on_progress)
    try:
        cost_file = CostFile(settings.draft, "head", settings.threads, context.placements)
        proposer, held = HeadProposer(driver_of(context, head, main), main.context_size), len(main.tokens)
        if main.traits.uses_card:
            emit(Progress(COMPILING.format(head.label), 0.0))
        if not held:
            main.decode([0], 1)  # an assistant needs something to attend to
        costs = cost_file.read() or CostCurve()
        time_head(
            proposer.state, costs, len(main.tokens) - 1 if head.kind == "assistant" else 0, time.perf_counter
        )
        main.rewind(held)
        cost_file.write(costs)
    except Exception:
        context.close()
        raise
    if context.kernels:
        proposer.shortlist = AdaptiveShortlist(context.kernels, context.vocabulary_size)
    placements = _shared_out(main.placements, context.placements, head.bytes_in_main / MIB)
    timed = TimedDrafter(proposer, costs, time.perf_counter)
    return ResidentDraft(timed, cost_file, placements, context.close, HeadCache(proposer.state, context))


def _through_text(draft: Resident, main: LlamaModel) -> ResidentDraft:
    model = draft.model
    text = TextDraft(model, Vocabulary(model.handle), Vocabulary(main.handle), main.context_size)
    timed = TimedDrafter(text.proposer, draft.costs, time.perf_counter)
    places = main.placements, model.placements
    return ResidentDraft(timed, draft.cost_file, places, model.close, None, text=text)


def _shared_out(main: Placements, head: Placements, mib: float) -> tuple[Placements, Placements]:
    """llama.cpp logs a built-in head's weights with the main model's. They lie where its cache does."""
    home = max(head, key=lambda each: each.cache_mib).device_id
    mib = min(mib, sum(each.weights_mib for each in main if each.device_id == home))

    def given(placements: Placements, mib: float) -> Placements:
        return tuple(
            replace(each, weights_mib=each.weights_mib + mib * (each.device_id == home))
            for each in placements
        )

    return given(main, -mib), given(head, mib)
