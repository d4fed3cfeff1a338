"""Proves this machine: tiny models load and answer on each device, with guesses and without."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from outrider.engine.client import Engine
from outrider.engine.requests import Generate, Load, Quantize
from outrider.errors import OutOfMemoryError, OutriderError
from outrider.files import replacing
from outrider.fit.estimate.fallback import plan_to_load
from outrider.fit.estimate.prepare import ask
from outrider.hardware.build import Build
from outrider.hardware.device import Device
from outrider.models.progress import Report, silent
from outrider.models.tiny import write_llama
from outrider.prompting.message import Message, Prompt
from outrider.records import Answer, Loaded
from outrider.settings import Kernels, LoadSettings, ModelSettings, Sampling, Speculation
from outrider.units import MIB

# With these, no token of the answer is near a tie, so a device's own rounding cannot change one.
SEED, PROMPT, TOKENS = 91, Prompt((Message("user", "Say something."),)), 24
_DRAFT_NOISE, _CONTEXT = 0.1, 8192
_EXACT_SHARE, _SCRATCH_MIB = 0.05, 100  # how far from the estimate memory may be

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True, slots=True)
class CheckStep:
    name: Literal["load", "decode", "tokens", "guesses", "memory"]
    outcome: Outcome
    text: str


@dataclass(slots=True)
class DeviceCheck:
    device: str
    kind: str  # as `Device.kind`
    kernels: Kernels
    steps: list[CheckStep] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(step.outcome == "failed" for step in self.steps)

    @property
    def heading(self) -> str:
        whose = {"own": ", with Outrider's kernels", "stock": ", with llama.cpp's kernels", "auto": ""}
        return f"Check of {self.device}{whose[self.kernels]}"


def check_devices(
    engine: Engine, build: Build, report: Report, remotes: Sequence[str] = ()
) -> list[DeviceCheck]:
    """Takes over `engine`. The processor goes first, since its answer is the one to match."""
    *cards, host = build.devices
    places: list[tuple[Device, Kernels]] = [(host, "stock")]
    places += [(host, "own")] if build.kernels == "own" else []
    places += [(card, "auto") for card in cards]
    trials = []
    reference: list[int] = []
    with tempfile.TemporaryDirectory(prefix="outrider-check-") as folder:
        paths = write_llama(Path(folder, "main.gguf"), SEED), Path(folder, "draft.gguf")
        for index, (device, kernels) in enumerate(places):
            trials.append(trial := DeviceCheck(device.name, device.kind, kernels))
            main, draft = (
                ModelSettings(path, 0) if device is host else ModelSettings(path, -1, devices=(device.id,))
                for path in paths
            )
            lenders = tuple(each for each in remotes if device.id.startswith(f"{each}/"))
            settings = LoadSettings(main, draft, _CONTEXT, remotes=lenders, kernels=kernels)
            report(f"Checking {device.name}", index / len(places))
            try:
                slow = silent if device is host else report  # a card may compile for a minute
                reference = _try(engine, settings, (device, host), reference, trial.steps, slow)
            finally:
                engine.unload()  # Windows cannot delete a file that is mapped
    return trials


def _try(
    engine: Engine,
    settings: LoadSettings,
    devices: Sequence[Device],
    reference: list[int],
    steps: list[CheckStep],
    report: Report,
) -> list[int]:
    """Adds to `steps`, and returns the tokens for later devices to match."""

    def answer(speculation: Speculation) -> Answer:
        return engine.call(Generate(PROMPT, Sampling(0), speculation, TOKENS, isolated=True))

    try:
        if settings.draft and not settings.draft.path.exists():
            write_draft(engine, settings.draft.path)
        loaded = engine.call(Load(settings), lambda event: report(event.label, event.fraction))
        steps.append(_placed(loaded, devices[0]))
        plain, fixed, auto = answer("off"), answer(3), answer("auto")
    except OutriderError as error:
        # A card that other programs have filled says nothing against the build.
        is_full = isinstance(error, OutOfMemoryError) or "out of memory" in str(error).lower()
        steps.append(CheckStep("decode" if steps else "load", "skipped" if is_full else "failed", str(error)))
        return reference
    steps += judge_answers(plain, fixed, auto, reference)
    steps.append(_memory(loaded, tuple(dict.fromkeys(devices))))
    return reference or plain.tokens


def write_draft(engine: Engine, path: Path) -> None:
    """It runs the K-quant kernels that real models need, and cannot change the answer."""
    source = write_llama(path.with_stem("unquantised"), SEED, _DRAFT_NOISE)
    with replacing(path) as scratch:
        engine.call(Quantize(source, scratch, "Q4_K_M"))


def _outcome(is_right: bool) -> Outcome:
    return "passed" if is_right else "failed"


def _placed(loaded: Loaded, device: Device) -> CheckStep:
    held = loaded.main + loaded.draft
    here, layers = (
        sum(each.layers for each in held if each.device_id == device.id),
        sum(each.layers for each in held),
    )
    return CheckStep("load", _outcome(here == layers), f"{here} of the two models' {layers} layers are on it")


def judge_answers(plain: Answer, fixed: Answer, auto: Answer, reference: list[int]) -> Iterator[CheckStep]:
    yield CheckStep(
        "decode", _outcome(len(plain.tokens) == TOKENS), f"{len(plain.tokens)} of {TOKENS} tokens"
    )
    if reference:
        same = plain.tokens == reference
        yield CheckStep(
            "tokens", _outcome(same), f"{'the same as' if same else 'other than'} on the first device"
        )
    same = plain.tokens == fixed.tokens == auto.tokens
    yield CheckStep(
        "guesses",
        _outcome(same and 0 < fixed.accepted < fixed.drafted),
        f"{'the same' if same else 'other'} tokens, with {fixed.accepted} of {fixed.drafted} guesses kept",
    )


def _memory(loaded: Loaded, devices: Sequence[Device]) -> CheckStep:
    estimate = plan_to_load(ask(loaded.settings, devices)).main.get(devices[0].id)
    held = next((each for each in loaded.main if each.device_id == devices[0].id), None)
    if not (estimate and held):
        return CheckStep("memory", "skipped", "nothing is on this device")
    exact, expected = held.weights_mib + held.cache_mib, (estimate.weights + estimate.cache) / MIB
    scratch = estimate.compute / MIB
    return CheckStep(
        "memory",
        _outcome(
            abs(exact - expected) <= _EXACT_SHARE * expected and held.compute_mib <= scratch + _SCRATCH_MIB
        ),
        f"weights and cache {exact:.1f} MiB (estimate {expected:.1f}), "
        f"scratch {held.compute_mib:.1f} MiB (estimate {scratch:.1f})",
    )
