"""How fast each model should run, and what the draft should gain. docs/fit.md gives the sources."""

import statistics
from dataclasses import dataclass

from outrider.fit.measured import Measured, Text
from outrider.fit.memory import Usage
from outrider.fit.plan import TIGHT_BELOW, Plan, Question
from outrider.hardware.device import HOST_ID, Device
from outrider.models.info import ModelInfo
from outrider.models.shape import Shape
from outrider.settings import ModelSettings

CARD_EFFICIENCY = 0.55  # of a card's peak bandwidth
HOST_EFFICIENCY = 0.8  # of the host's measured bandwidth
# However small a layer is, starting its kernels takes this long.
LAYER_FLOOR_SECONDS = 80e-6
EXPERT_LAYER_FLOOR_SECONDS = 100e-6

# The chance that a guess is kept, from a poor match of a family's models to a good one.
KEPT: dict[Text, tuple[float, float]] = {"code": (0.7, 0.85), "prose": (0.45, 0.65)}
# What each further token adds to a check, as a share of one step.
_CARD_SLOPE, _EXPERT_SLOPE, _HOST_FLOAT_SLOPE, _HOST_QUANTISED_SLOPE = 0.05, 0.45, 0.17, 0.5
_MOST_GUESSES = 12
_SPILL_BELOW = 0.4


@dataclass(frozen=True, slots=True)
class Speed:
    tokens_per_second: float
    measured: bool


@dataclass(frozen=True, slots=True)
class Gain:
    """Speed with the draft over speed without."""

    low: float
    high: float
    measured: bool


@dataclass(frozen=True, slots=True)
class Speeds:
    main: Speed | None  # None when a device's bandwidth is unknown
    draft: Speed | None
    gains: dict[Text, Gain]


def step_seconds(
    shape: Shape, settings: ModelSettings, usage: dict[str, Usage], devices: tuple[Device, ...]
) -> dict[str, float] | None:
    """The time of one token on each device: the weights that it reads over the bandwidth, or the floor."""
    active = min(shape.experts_used / shape.experts, 1) if shape.experts else 1
    blocks, experts = (*shape.block_bytes, shape.output_bytes), (*shape.expert_bytes, 0)
    floor = EXPERT_LAYER_FLOOR_SECONDS if any(experts) else LAYER_FLOOR_SECONDS
    seconds = {}
    for device in (each for each in devices if each.id in usage):
        layers, is_host = usage[device.id].layers, device.kind == "host"
        part = slice(layers.start, layers.stop)
        own_experts = sum(experts[part])
        read_experts = (sum(experts) if is_host else 0) if settings.experts_on_cpu else own_experts
        read = sum(blocks[part]) - own_experts + active * read_experts
        if not read:
            continue
        if not device.bandwidth_gb_s:
            return None
        rate = device.bandwidth_gb_s * 1e9 * (HOST_EFFICIENCY if is_host else CARD_EFFICIENCY)
        seconds[device.id] = max(read / rate, floor * len(layers))
    return seconds or None


def estimate_speeds(question: Question, plan: Plan, measured: Measured | None = None) -> Speeds:
    measured, settings = measured or Measured(), plan.settings
    main_step = step_seconds(question.main.shape, settings.main, plan.main, plan.devices)
    main = _speed(main_step, measured.alone(settings.main))
    if not (question.draft and settings.draft):
        return Speeds(main, None, {})
    draft_step = step_seconds(question.draft.shape, settings.draft, plan.draft, plan.devices)
    draft = _speed(draft_step, measured.alone(settings.draft))
    gains = {}
    if main and draft:
        cost = main.tokens_per_second / draft.tokens_per_second
        slope = _check_slope(question.main, main_step or {})
        for text, (poor, good) in KEPT.items():
            if main.measured and (seen := measured.together(settings, text)):
                gains[text] = Gain(
                    min(seen) / main.tokens_per_second, max(seen) / main.tokens_per_second, True
                )
            else:
                gains[text] = Gain(_gain(poor, cost, slope), _gain(good, cost, slope), False)
    return Speeds(main, draft, gains)


def looks_spilled(question: Question, plan: Plan, tokens_per_second: float) -> bool:
    """A driver may move what does not fit into system memory, which fails nothing but is very slow."""
    estimate = estimate_speeds(question, plan).main
    is_full = any(plan.room(card) < TIGHT_BELOW for card in plan.used_devices if card.kind == "gpu")
    return is_full and estimate is not None and tokens_per_second < _SPILL_BELOW * estimate.tokens_per_second


def _speed(step: dict[str, float] | None, seen: list[float]) -> Speed | None:
    if seen:
        return Speed(statistics.median(seen), True)
    return Speed(1 / sum(step.values()), False) if step else None


def _check_slope(model: ModelInfo, step: dict[str, float]) -> float:
    is_float = model.quantisation in ("F32", "F16", "BF16")
    host, card = _HOST_FLOAT_SLOPE if is_float else _HOST_QUANTISED_SLOPE, _CARD_SLOPE
    if model.shape.experts > 1:  # each token wakes experts of its own
        host, card = max(host, _EXPERT_SLOPE), _EXPERT_SLOPE
    on_host = step.get(HOST_ID, 0) / sum(step.values()) if step else 0
    return on_host * host + (1 - on_host) * card


def _gain(kept: float, draft_cost: float, slope: float) -> float:
    """At the best length. No guess at all is one of them, as it is for the planner."""
    return max(
        (1 - kept ** (guesses + 1)) / (1 - kept) / (1 + guesses * (draft_cost + slope))
        for guesses in range(_MOST_GUESSES + 1)
    )
