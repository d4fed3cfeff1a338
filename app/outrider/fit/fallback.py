"""What an automatic placement gives up when the cards cannot hold everything."""

from dataclasses import replace
from typing import Any

from outrider.fit.placement import last_passing, make_plan, plan_at
from outrider.fit.plan import THIN_MARGIN, TIGHT_BELOW, Plan, Question
from outrider.hardware.device import Device


def changed(question: Question, **changes: Any) -> Question:
    return replace(question, settings=replace(question.settings, **changes))


def with_main(question: Question, **changes: Any) -> Question:
    return changed(question, main=replace(question.settings.main, **changes))


def without_draft(question: Question) -> Question:
    return replace(changed(question, draft=None), draft=None)


def with_draft_on_host(question: Question) -> Question:
    draft = question.settings.draft
    return changed(question, draft=draft and replace(draft, gpu_layers=0, devices=(), split=()))


def with_too_little_room(question: Question, plan: Plan) -> Question:
    """The question with the plan's context, and just too little memory on each device that it uses."""

    def shrunk(device: Device) -> Device:
        cut = plan.room(device) + THIN_MARGIN if device in plan.used_devices else 0
        return replace(device, total_bytes=device.total_bytes - cut, free_bytes=device.free_bytes - cut)

    devices = tuple(map(shrunk, plan.devices))
    return replace(changed(question, context=plan.context), devices=devices)


def card_room(plan: Plan) -> float:
    """What is left on the fullest card."""
    return min((plan.room(each) for each in plan.used_devices if each.kind != "host"), default=float("inf"))


def with_fewer_layers(question: Question, context: int) -> Question:
    """As many of the main model's layers on the cards as leave a safe margin, perhaps none."""
    question = changed(question, context=context)

    def passes(layers: int) -> bool:
        return card_room(plan_at(with_main(question, gpu_layers=layers), context)) >= TIGHT_BELOW

    return with_main(question, gpu_layers=last_passing(range(1, question.main.shape.layers + 1), passes) or 0)


def plan_to_load(question: Question) -> Plan:
    """The plan that a load follows. The draft leaves the cards first, then the main model's layers."""
    plan = make_plan(question)
    draft = question.settings.draft
    if card_room(plan) < 0 and draft and draft.gpu_layers is None and not draft.devices:
        question = with_draft_on_host(question)
        plan = make_plan(question)
    if card_room(plan) < 0 and question.settings.main.gpu_layers is None:
        plan = make_plan(with_fewer_layers(question, plan.context))
    return plan
