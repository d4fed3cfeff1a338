"""The last step before a load. Every engine start imports this, so it imports little."""

import os
from collections.abc import Sequence
from dataclasses import replace

from outrider.errors import InputError, OutOfMemoryError
from outrider.fit.fallback import card_room, plan_to_load
from outrider.fit.placement import make_plan
from outrider.fit.plan import Question
from outrider.hardware.device import Device
from outrider.hardware.host import host_device, usable_cores
from outrider.models.info import inspect_model
from outrider.models.pairing import check_pair
from outrider.settings import LoadSettings


def ask(settings: LoadSettings, devices: Sequence[Device]) -> Question:
    """Read the models that the settings name. Raises InputError for a wrong file."""
    main = inspect_model(settings.main.path)
    settings = replace(settings, main=replace(settings.main, path=main.path))
    draft = None
    if settings.draft:
        draft = inspect_model(settings.draft.path)
        settings = replace(settings, draft=replace(settings.draft, path=draft.path))
    return Question(main, draft, settings, tuple(devices))


def prepare_load(
    settings: LoadSettings, devices: Sequence[Device], *, main_is_loaded: bool = False
) -> LoadSettings:
    """Refuse what cannot work, and fill in every automatic value. `devices` are llama.cpp's, the host last.

    A model that stays on the processor comes back with `gpu_layers` 0 and no devices. With
    `main_is_loaded`, a draft that finds no room beside it raises OutOfMemoryError.
    """
    host = host_device()  # llama.cpp calls all system memory free
    cards = [card if card.total_bytes else replace(card, free_bytes=host.free_bytes) for card in devices[:-1]]
    if any(card.kind == "gpu" for card in cards):
        cards = _before_this_process(cards)
    question = ask(settings, [*cards, host])
    if question.draft and not (pairing := check_pair(question.main, question.draft)).compatible:
        raise InputError(
            f"{question.draft.name} cannot be the draft of {question.main.name}. {pairing.reason}"
        )
    if main_is_loaded and question.draft and card_room(make_plan(question)) < 0:
        raise OutOfMemoryError(f"There is no room for {question.draft.name} beside the loaded main model.")
    return replace(plan_to_load(question).settings, threads=settings.threads or usable_cores())


def _before_this_process(cards: list[Device]) -> list[Device]:
    """Listing the cards has cost some of the driver overhead already, and the plan counts all of it."""
    from outrider.hardware import machine, nvml

    readings = nvml.read_cards(os.getpid()).cards
    restored = []
    for device in cards:
        card = machine.counterpart(device, readings)
        if card and card.process_bytes and card.free_bytes is not None:
            device = machine.released(replace(device, free_bytes=card.free_bytes), card.process_bytes)
        restored.append(device)
    return restored
