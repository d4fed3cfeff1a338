"""How fast each model should run, and what the draft should gain. docs/estimates.md gives the sources."""

import statistics
from dataclasses import dataclass, replace

from outrider.decoding.planner.prediction import steady_gains
from outrider.fit.estimate.curves import curve_for
from outrider.fit.estimate.measured import Measured, Text
from outrider.fit.estimate.memory import Usage, blocks_with_host_experts
from outrider.fit.estimate.plan import TIGHT_BELOW, Plan, Question
from outrider.hardware.device import Device
from outrider.models.gguf.shape import Shape
from outrider.models.library.pairing import family_difference
from outrider.settings import ModelSettings

CARD_EFFICIENCY = 0.55  # of a card's peak bandwidth
SHARED_EFFICIENCY = 0.75  # the same for a GPU that shares system memory
HOST_EFFICIENCY = 0.8  # of the host's measured bandwidth
# However small a layer is, starting its kernels takes this long.
LAYER_FLOOR_SECONDS = 80e-6
EXPERT_LAYER_FLOOR_SECONDS = 100e-6
MAC_LAYER_FLOOR_SECONDS = 200e-6

# The chance that a guess is kept, from a poor match of a family's models to a good one.
KEPT: dict[Text, tuple[float, float]] = {"code": (0.7, 0.85), "prose": (0.45, 0.65)}
# With another tokenizer, guesses are also lost where the two cut the text in different places.
KEPT_THROUGH_TEXT: dict[Text, tuple[float, float]] = {"code": (0.6, 0.8), "prose": (0.35, 0.5)}
_MOST_GUESSES = 7  # the shortest published curve ends at eight rows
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

    @property
    def expected(self) -> float | None:
        """Tokens per second with the draft, over equal amounts of code and prose. Copies do not count."""
        middles = [(gain.low + gain.high) / 2 for gain in self.gains.values()]
        return self.main.tokens_per_second * statistics.harmonic_mean(middles or [1]) if self.main else None


def step_seconds(
    shape: Shape, settings: ModelSettings, usage: dict[str, Usage], devices: tuple[Device, ...]
) -> dict[str, float] | None:
    """The time of one token on each device: the weights that it reads over the bandwidth, or the floor."""
    active = min(shape.experts_used / shape.experts, 1) if shape.experts else 1
    blocks, experts = (*shape.block_bytes, shape.output_bytes), (*shape.expert_bytes, 0)
    floor = EXPERT_LAYER_FLOOR_SECONDS if any(experts) else LAYER_FLOOR_SECONDS
    on_host, seconds = blocks_with_host_experts(shape, settings), {}
    for device in (each for each in devices if each.id in usage):
        layers, is_host = usage[device.id].layers, device.kind == "host"
        part = slice(layers.start, layers.stop)
        held = (
            experts[: max(layers.stop, on_host)]
            if is_host
            else experts[max(layers.start, on_host) : layers.stop]
        )
        read = sum(blocks[part]) - sum(experts[part]) + active * sum(held)
        if not read:
            continue
        if not device.bandwidth_gb_s:
            return None
        on_card = SHARED_EFFICIENCY if device.shares_memory else CARD_EFFICIENCY
        rate = device.bandwidth_gb_s * 1e9 * (HOST_EFFICIENCY if is_host else on_card)
        least = MAC_LAYER_FLOOR_SECONDS if device.is_apple else floor
        seconds[device.id] = max(read / rate, least * len(layers))
    return seconds or None


def estimate_speeds(question: Question, plan: Plan, measured: Measured | None = None) -> Speeds:
    measured, settings = measured or Measured(), plan.settings
    main_step = step_seconds(question.main.shape, settings.main, plan.main, plan.devices)
    main = _speed(main_step, measured.alone(settings.main))
    if not (question.draft and settings.draft):
        return Speeds(main, None, {})
    shape, head = question.draft.shape, question.draft.head
    if head and head.borrows_output:
        shape = replace(shape, output_bytes=shape.output_bytes + question.main.shape.output_bytes)
    draft_step = step_seconds(shape, settings.draft, plan.draft, plan.devices)
    draft = _speed(draft_step, [] if head else measured.alone(settings.draft))
    gains = {}
    if main and draft:
        cost = main.tokens_per_second / draft.tokens_per_second
        if main.measured != draft.measured and main_step and draft_step:
            # Two estimates err alike. Beside a measurement, one's error would pass for the draft's merit.
            cost = sum(draft_step.values()) / sum(main_step.values())
        checks = _check_costs(question.main.shape, plan, main_step)
        costs = [
            check + cost * (min(guesses, 1) * check if head and head.is_block else guesses)
            for guesses, check in enumerate(checks[: head.depth + 1] if head else checks)
        ]
        kept = KEPT_THROUGH_TEXT if family_difference(question.main, question.draft) else KEPT
        for text, (poor, good) in kept.items():
            if main.measured and (seen := measured.together(settings, text)):
                gains[text] = Gain(
                    min(seen) / main.tokens_per_second, max(seen) / main.tokens_per_second, True
                )
            else:
                gains[text] = Gain(max(steady_gains(poor, costs)), max(steady_gains(good, costs)), False)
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


def _check_costs(shape: Shape, plan: Plan, step: dict[str, float] | None) -> list[float]:
    """A check with no guess, one guess and so on, in steps. Each device's share follows its own curve."""
    step = step or {plan.used_devices[0].id: 1}
    shares = [
        (step[each.id] / sum(step.values()), curve_for(each, shape))
        for each in plan.devices
        if each.id in step
    ]
    return [
        sum(share * curve.cost(1 + guesses) for share, curve in shares)
        for guesses in range(_MOST_GUESSES + 1)
    ]
