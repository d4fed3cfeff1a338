"""Plans and speeds in words, for the window and the command line alike."""

from collections.abc import Sequence

from outrider.fit.advice.remedies import Advice
from outrider.fit.advice.verdict import numbered, place_names, short_name
from outrider.fit.advice.ways import Way
from outrider.fit.estimate.memory import Usage
from outrider.fit.estimate.plan import Plan
from outrider.fit.estimate.speed import Gain, Speed, Speeds, estimate_speeds
from outrider.hardware.device import HOST_ID, Placement
from outrider.records import Loaded
from outrider.settings import ModelSettings
from outrider.units import size_text


def where_text(plan: Plan) -> str:
    """Where each model's layers would be."""
    names = place_names(plan.devices)

    def counts(usage: dict[str, Usage]) -> list[tuple[str, str, int]]:
        return [(key, names[key], len(each.layers)) for key, each in usage.items()]

    return _both(plan.settings.main, counts(plan.main), plan.settings.draft, counts(plan.draft))


def loaded_text(loaded: Loaded) -> str:
    """Where each model's layers really are."""
    names = numbered({each.device_id: short_name(each.device_name) for each in (*loaded.main, *loaded.draft)})

    def counts(placements: Sequence[Placement]) -> list[tuple[str, str, int]]:
        return [(each.device_id, names[each.device_id], each.layers) for each in placements]

    return _both(loaded.settings.main, counts(loaded.main), loaded.settings.draft, counts(loaded.draft))


def speed_text(speed: Speed | None) -> str:
    if speed is None:
        return "unknown"
    return f"{rate_text(speed.tokens_per_second)} tok/s ({_basis(speed.measured)})"


def outcome_text(advice: Advice) -> str:
    """What a piece of advice leads to, with its price in speed."""
    speeds = estimate_speeds(advice.question, advice.verdict.plan)
    return " · ".join([advice.verdict.headline, *([expected_text(speeds)] if speeds.main else [])])


def way_text(way: Way) -> str:
    """Which quantisation, and what guesses for it."""
    draft = way.question.draft
    return f"{way.question.main.quantisation} with {draft.name if draft else 'copies alone'}"


def way_outcome_text(way: Way) -> str:
    """Where it runs, and the room that it leaves."""
    main, total = way.plan.settings.main, way.question.main.shape.layers
    layers = {0: "On the CPU", total: "All layers on the GPU"}.get(
        main.gpu_layers or 0, f"{main.gpu_layers} of {total} layers on the GPU"
    )
    parts = [layers, *([_experts_text(main)] if main.experts_on_cpu else [])]
    if (draft := way.plan.settings.draft) and main.gpu_layers and not draft.gpu_layers:
        parts.append("the draft on the CPU")
    return f"{', '.join(parts)} · {size_text(way.plan.spare)} spare"


def expected_text(speeds: Speeds) -> str:
    return "speed unknown" if speeds.expected is None else f"about {rate_text(speeds.expected)} tok/s"


def rate_text(tokens_per_second: float) -> str:
    return f"{tokens_per_second:.{1 if tokens_per_second < 20 else 0}f}"


def gain_text(gain: Gain, main: Speed) -> str:
    factors = _span(f"{gain.low:.1f}", f"{gain.high:.1f}")
    rates = _span(*(rate_text(main.tokens_per_second * factor) for factor in (gain.low, gain.high)))
    return f"{factors}×, {rates} tok/s ({_basis(gain.measured)})"


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low}–{high}"


def _basis(measured: bool) -> str:
    return "measured" if measured else "estimate"


Counts = Sequence[tuple[str, str, int]]  # device id, name, layers


def _both(main: ModelSettings, main_counts: Counts, draft: ModelSettings | None, draft_counts: Counts) -> str:
    text = f"main {_one(main, main_counts)}"
    if draft and draft.path == main.path and _layers(draft_counts) < _layers(main_counts):
        return f"{text}, with its built-in head"
    return f"{text}; draft {_one(draft, draft_counts)}" if draft else text


def _layers(counts: Counts) -> int:
    return sum(layers for _, _, layers in counts)


def _one(settings: ModelSettings, counts: Counts) -> str:
    held = [("the CPU" if key == HOST_ID else name, layers) for key, name, layers in counts if layers]
    total = sum(layers for _, layers in held)
    if len(held) == 1:
        text = f"on {held[0][0]} (all {total} layers)"
    else:
        text = " and ".join(f"on {name} ({layers} of {total} layers)" for name, layers in held)
    return f"{text}, {_experts_text(settings)}" if settings.experts_on_cpu and settings.gpu_layers else text


def _experts_text(settings: ModelSettings) -> str:
    count = settings.cpu_expert_layers
    return "experts on the CPU" if count is None else f"experts of {count} layers on the CPU"


def saved_caches_text(plan: Plan) -> str:
    if not plan.saved_cache_bytes:
        return "No system memory is spare for the caches of recent chats."
    size = size_text(plan.saved_cache_bytes)
    return f"The caches of recent chats, with their checkpoints, may take up to {size} of system memory."
