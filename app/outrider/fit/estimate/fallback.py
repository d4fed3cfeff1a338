"""What an automatic placement gives up when the cards cannot hold everything."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from outrider.fit.estimate.placement import context_limit, last_passing, make_plan, plan_at
from outrider.fit.estimate.plan import THIN_MARGIN, TIGHT_BELOW, Plan, Question
from outrider.fit.estimate.speed import estimate_speeds
from outrider.hardware.device import Device
from outrider.settings import LoadSettings, ModelSettings

_USUAL_GB_S = {"gpu": 400.0, "remote": 400.0, "integrated": 90.0, "host": 40.0}
_LONGER_BY = 4096
_NO_SLOWER = 0.98
_DRAFT_ON_CARD = 1.1  # near ties go to the card, where the draft also reads a prompt far faster


def changed(question: Question, **changes: Any) -> Question:
    return replace(question, settings=replace(question.settings, **changes))


def with_main(question: Question, **changes: Any) -> Question:
    return changed(question, main=replace(question.settings.main, **changes))


def unplaced(model: ModelSettings) -> ModelSettings:
    return ModelSettings(model.path, kv_type=model.kv_type)


def with_each_model(settings: LoadSettings, change: Callable[[ModelSettings], ModelSettings]) -> LoadSettings:
    return replace(settings, main=change(settings.main), draft=settings.draft and change(settings.draft))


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


def with_fewer_layers(question: Question, context: int) -> Question:
    """As many of the main model's layers on the cards as leave a safe margin, perhaps none."""
    question = changed(question, context=context)

    def passes(layers: int) -> bool:
        return plan_at(with_main(question, gpu_layers=layers), context).card_room >= TIGHT_BELOW

    return with_main(question, gpu_layers=last_passing(range(1, question.main.shape.layers + 1), passes) or 0)


def with_experts_on_host(question: Question, context: int) -> Question:
    """The experts of as few layers on the CPU as leave a safe margin, or else of all."""
    question = with_main(changed(question, context=context), experts_on_cpu=True, cpu_expert_layers=None)

    def passes(count: int) -> bool:
        return plan_at(with_main(question, cpu_expert_layers=count), context).card_room >= TIGHT_BELOW

    counts = range(question.main.shape.layers - 2, 0, -1)
    return with_main(question, cpu_expert_layers=last_passing(counts, passes))


def pace(question: Question, plan: Plan) -> float:
    """The expected speed, for ranking only: a device of unknown bandwidth is given a usual one."""
    devices = tuple(
        replace(each, bandwidth_gb_s=each.bandwidth_gb_s or _USUAL_GB_S[each.kind]) for each in plan.devices
    )
    return estimate_speeds(question, replace(plan, devices=devices)).expected or 0


def fastest_placement(question: Question) -> tuple[Question, Plan]:
    """All on the cards if that fits, or else the fastest of the ways to give some to the CPU."""
    plan = make_plan(question)
    if plan.card_room >= 0:
        return question, plan

    def merit(placed: tuple[Question, Plan]) -> tuple[bool, bool, float]:
        plan = placed[1]
        stays = plan.settings.draft is not None and bool(plan.settings.draft.gpu_layers)
        return plan.card_room >= 0, plan.spare >= 0, pace(*placed) * (_DRAFT_ON_CARD if stays else 1)

    return max(_placements(question, plan), key=merit)


def with_builtin_draft(question: Question) -> Question:
    """With no draft chosen, the main model's own head, if it fits and displaces nothing worth more."""
    head, settings = question.main.builtin, question.settings
    if not (head and settings.builtin_draft) or settings.draft:
        return question
    joined = replace(changed(question, draft=ModelSettings(settings.main.path)), draft=head)
    placed = fastest_placement(joined)
    pays = placed[1].spare >= 0 and pace(*placed) >= _NO_SLOWER * pace(*fastest_placement(question))
    return joined if pays else question


def plan_to_load(question: Question) -> Plan:
    """A context that has to grow grows as far as memory allows, so that it need not do so again."""
    plan, least = fastest_placement(question)[1], question.settings.least_context
    if least and not question.settings.context and plan.context < least:
        for context in (*range(context_limit(question.main), least, -_LONGER_BY), least):
            if (longer := fastest_placement(changed(question, context=context))[1]).spare >= THIN_MARGIN:
                return longer
    return plan


def _placements(question: Question, whole: Plan) -> Iterator[tuple[Question, Plan]]:
    """Only what the user has left automatic may move."""
    main, draft = question.settings.main, question.settings.draft
    starts = [(question, whole)]
    if draft and draft.gpu_layers is None and not draft.devices:
        starts.append((moved := with_draft_on_host(question), make_plan(moved)))
    for start, plan in starts:
        yield start, plan
        if plan.card_room >= 0 or main.gpu_layers is not None:
            continue
        spills = [with_fewer_layers(start, plan.context)]
        if any(question.main.shape.expert_bytes) and not main.experts_on_cpu:
            experts = with_experts_on_host(start, plan.context)
            is_enough = make_plan(experts).card_room >= TIGHT_BELOW
            spills.append(experts if is_enough else with_fewer_layers(experts, plan.context))
        yield from ((each, make_plan(each)) for each in spills)
