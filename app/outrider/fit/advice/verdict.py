"""Whether the models fit, in a word and in a sentence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from outrider.fit.estimate.fallback import without_draft
from outrider.fit.estimate.placement import make_plan
from outrider.fit.estimate.plan import TIGHT_BELOW, Plan, Question
from outrider.hardware.cards import RESERVED_BYTES, SYSTEM_BYTES
from outrider.hardware.device import Device
from outrider.units import GIB, MIB, size_text

Word = Literal["fits", "tight", "main-only", "no"]


@dataclass(frozen=True, slots=True)
class Verdict:
    word: Word
    plan: Plan
    release_bytes: int = 0  # it would fit if other programs let go of this much
    mismatched: bool = False  # the draft does not go with the main model, so memory is beside the point
    unchecked: bool = False  # a model is rough, and llama.cpp has yet to be asked about it

    @property
    def loads(self) -> bool:
        return self.word in ("fits", "tight")

    @property
    def headline(self) -> str:
        amount = size_text(abs(self.plan.spare))
        if self.mismatched:
            return "These two models do not go together"
        if self.loads and self.unchecked:
            return f"Not checked, about {amount} spare"
        if self.loads:
            return f"{'Fits' if self.word == 'fits' else 'Tight'}, {amount} spare"
        if self.release_bytes:
            return f"Fits once {self._release_text} are released"
        return f"{'Main only' if self.word == 'main-only' else 'Does not fit'}, {amount} short"

    @property
    def reason(self) -> str:
        plan = self.plan
        subject = "Both models need" if plan.draft else "The model needs"
        devices, names = plan.budgeted, place_names(plan.devices)
        free = sum(device.free_bytes for device in devices)
        need = free - sum(map(plan.room, devices))
        where = " on the fullest device" if self.loads and len(devices) > 1 else ""
        sentences = [
            f"{subject} {size_text(need)} at a context of {plan.context:,} tokens. "
            f"{size_text(free)} are free ({', '.join(names[each.id] for each in devices)}). "
            f"That is {abs(plan.spare) / MIB:,.0f} MiB {'spare' if self.loads else 'short'}{where}."
        ]
        if plan.shared_devices:
            sentences.append("The GPU and the CPU share one memory.")
        if self.word == "tight":
            sentences.append("That should load, but leaves little margin.")
        if self.word == "main-only":
            sentences.append("The main model fits by itself.")
        if self.release_bytes:
            sentences.append(f"It fits once {self._release_text} are released by other programs.")
        if would_swap(plan):
            sentences.append("Loading it would make the system swap, which is very slow.")
        return " ".join(sentences)

    @property
    def _release_text(self) -> str:
        return f"{-(-self.release_bytes * 10 // GIB) / 10:.1f} GiB"  # rounded up, so that it is enough


def place_name(device: Device) -> str:
    return "system memory" if device.kind == "host" else short_name(device.name)


def short_name(name: str) -> str:
    return name.removeprefix("NVIDIA ").removeprefix("GeForce ")


def numbered(names: dict[str, str]) -> dict[str, str]:
    """Names by device id, with cards of the same name told apart."""
    twins = {key: sorted(other for other in names if names[other] == name) for key, name in names.items()}
    return {
        key: f"{name} #{twins[key].index(key) + 1}" if len(twins[key]) > 1 else name
        for key, name in names.items()
    }


def place_names(devices: Iterable[Device]) -> dict[str, str]:
    return numbered({device.id: place_name(device) for device in devices})


def would_swap(plan: Plan) -> bool:
    host = plan.devices[-1]
    return host in plan.used_devices and plan.room(host) < 0


def judge(question: Question) -> Verdict:
    """Raises InputError for settings that cannot be loaded at all."""
    plan = make_plan(question)
    if plan.spare >= 0:
        unchecked = any(each and each.shape.rough for each in (question.main, question.draft))
        return Verdict("fits" if plan.spare >= TIGHT_BELOW else "tight", plan, unchecked=unchecked)
    main_fits = question.draft is not None and make_plan(without_draft(question)).spare >= 0
    others_to_blame = all(plan.room(each) + _releasable(each) >= 0 for each in plan.used_devices)
    return Verdict("main-only" if main_fits else "no", plan, -plan.spare if others_to_blame else 0)


def _releasable(device: Device) -> int:
    reserved = SYSTEM_BYTES if device.kind == "host" else RESERVED_BYTES
    return max(device.total_bytes - reserved - device.free_bytes, 0)
