"""Cards that the user may not own: a table of common ones, and any size by number."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from outrider import paths
from outrider.errors import InputError
from outrider.hardware.device import Device
from outrider.units import GIB, MIB

RESERVED_BYTES = 500 * MIB  # what the driver and a desktop hold on a card that is otherwise idle
_SHARED_MEMORY_SHARE = 2 / 3  # of a Mac's memory, what its GPU can count on
_MAX_GIB = 4096


@dataclass(frozen=True, slots=True)
class TableCard:
    name: str
    gib: float
    gb_s: float | None = None
    shared: bool = False


@cache
def card_table() -> tuple[TableCard, ...]:
    table = json.loads(paths.resource("cards.json").read_bytes())
    return tuple(TableCard(**row) for row in table["cards"])


def find_card(name: str, gib: float | None = None) -> TableCard:
    """By its exact name first, then by part of it. A size settles which of several variants is meant."""
    wanted = _plain(name)
    found = [card for card in card_table() if _plain(card.name) == wanted]
    found = found or [card for card in card_table() if wanted and wanted in _plain(card.name)]
    if len(sized := [card for card in found if card.gib == gib]) == 1:
        return sized[0]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"The card name '{name}' is ambiguous. It could be: {_names(found)}.")
    raise InputError(
        f"There is no card '{name}' in the table. Give its size with --vram GIB, "
        f"or choose one of: {_names(card_table())}."
    )


def table_bandwidth(name: str) -> float | None:
    """For a real device, from the name that it reports. Variants count if they all agree."""
    speeds = {card.gb_s for card in card_table() if _family(card.name) == _family(name)}
    return speeds.pop() if len(speeds) == 1 else None


def custom_card(gib: float, like: TableCard | None = None) -> TableCard:
    if not RESERVED_BYTES / GIB < gib <= _MAX_GIB:
        raise InputError(f"A card's memory must be from 0.5 to {_MAX_GIB} GiB, not {gib:g}.")
    if like and like.gib == gib:
        return like
    return (
        TableCard(f"{like.name} with {gib:g} GiB", gib, like.gb_s)
        if like
        else TableCard(f"{gib:g} GiB card", gib)
    )


def imagine(cards: Sequence[TableCard]) -> tuple[Device, ...]:
    devices = []
    for number, card in enumerate(cards, 1):
        total = int(card.gib * GIB * (_SHARED_MEMORY_SHARE if card.shared else 1))
        devices.append(Device(f"card-{number}", card.name, "gpu", total, total - RESERVED_BYTES, card.gb_s))
    return tuple(devices)


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|radeon|apple|intel|amd|\((r|tm)\)|[\W_]", "", name.lower())


def _family(name: str) -> str:
    return _plain(re.sub(r"\d+ ?GB$", "", name))


def _names(cards: Sequence[TableCard]) -> str:
    return ", ".join(card.name for card in cards)
