"""Cards that the user may not own: a table of common ones, and any size by number."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from outrider import paths
from outrider.errors import InputError
from outrider.hardware.device import HOST_ID, Device
from outrider.units import GIB, MIB

RESERVED_BYTES = 500 * MIB  # what the driver and a desktop hold on a card that is otherwise idle
SYSTEM_BYTES = 2 * GIB  # of system memory, what closing other programs cannot release
# The peak GB/s of two channels.
MEMORY_SPEEDS = {"DDR4-3200": 51.2, "DDR5-5600": 89.6, "DDR5-6400": 102.4}
USUAL_MEMORY = "DDR5-5600"
_READ_SHARE = 0.75  # of the peak, what the cores are assumed to read
_FASTEST_CORES_GB_S = 200  # where memory is built for a GPU, the cores cannot keep up with it
_MAX_GIB = 4096
_FILLER = re.compile(
    r"nvidia|geforce|radeon|apple|intel|amd|\((r|tm)\)|_"
    r"|\b(mac ?book( pro| air)?|i?mac( mini| studio)?|with|v?ram|gddr\w+)\b"
)
_SIZE = re.compile(r"(?<![\d.])(\d{1,3}(\.\d+)?) ?(gi?b|g)\b")
_WORD = re.compile(r"\b[a-z]\d+|\d+|[a-z]+?(?=super|\b|\d)")
_SERIES, _VARIANTS, _MAC_VARIANTS = {"rtx", "rx", "arc"}, {"ti", "super"}, {"pro", "max", "ultra"}


@dataclass(frozen=True, slots=True)
class TableCard:
    name: str
    gib: float
    gb_s: float | None = None
    shared: bool = False

    @property
    def label(self) -> str:
        name = self.name.replace("Apple", "Mac with Apple")
        return name if "GB" in name or "GiB" in name else f"{name} ({self.gib:g} GB)"


@cache
def card_table() -> tuple[TableCard, ...]:
    table = json.loads(paths.resource("cards.json").read_bytes())
    return tuple(TableCard(**row) for row in table["cards"])


def find_card(name: str, gib: float | None = None) -> TableCard:
    """As people type it, such as "rtx3090" or "4060 Ti 16 GB". A size settles which variant is meant."""
    words, typed_gib = _words_and_size(name)
    found = _with_words(words)
    if not found and typed_gib is None and len(words) > 1 and re.fullmatch(r"\d{1,3}", words[-1]):
        found, typed_gib = _with_words(words[:-1]), float(words[-1])
    found = [card for card in found if card.gib == (typed_gib or gib)] or found
    if len(found) == 1:
        return custom_card(typed_gib, found[0]) if typed_gib else found[0]
    if found:
        raise InputError(f"The card name '{name}' is ambiguous. It could be: {_names(found)}.")
    raise InputError(
        f"There is no card '{name}' in the table. Give its size with --vram GIB, "
        f"or choose one of: {_names(card_table())}."
    )


def _words_and_size(name: str) -> tuple[list[str], float | None]:
    name = _FILLER.sub(" ", name.lower())
    size = _SIZE.search(name)
    return _WORD.findall(_SIZE.sub(" ", name)), float(size[1]) if size else None


def _with_words(words: Sequence[str]) -> list[TableCard]:
    """Those that have all these words. A 2080 is no 2080 Ti, and a 9070 goes before the 9070 XT."""
    extra = {}
    for card in card_table():
        own = set(_words_and_size(card.name)[0])
        variants = _MAC_VARIANTS if card.shared else _VARIANTS
        if words and own.issuperset(words) and not variants & own.difference(words):
            extra[card] = own.difference(words, _SERIES)
    return [card for card in extra if not extra[card]] or list(extra)


def table_bandwidth(name: str, system_bytes: int = 0) -> float | None:
    """For a real device, from the name that it reports. Variants count if they all agree."""
    variants = [card for card in card_table() if _family(card.name) == _family(name)]
    sized = [card for card in variants if card.shared and card.gib == round(system_bytes / GIB)]
    speeds = {card.gb_s for card in sized or variants}
    return speeds.pop() if len(speeds) == 1 else None


def custom_card(gib: float, like: TableCard | None = None) -> TableCard:
    if not RESERVED_BYTES / GIB < gib <= _MAX_GIB:
        raise InputError(f"A card's memory must be from 0.5 to {_MAX_GIB} GiB, not {gib:g}.")
    if like and like.gib == gib:
        return like
    return (
        TableCard(f"{like.name} with {gib:g} GiB", gib, like.gb_s, like.shared)
        if like
        else TableCard(f"{gib:g} GiB card", gib)
    )


def imagine(cards: Sequence[TableCard]) -> tuple[Device, ...]:
    devices = []
    for number, card in enumerate(cards, 1):
        total = int(card.gib * GIB * _gpu_share(card))
        free = total - RESERVED_BYTES
        devices.append(Device(f"card-{number}", card.name, "gpu", total, free, card.gb_s, card.shared))
    return tuple(devices)


def imagine_machine(
    cards: Sequence[TableCard], host: Device, gib: float | None = None, gb_s: float | None = None
) -> tuple[Device, ...]:
    """These cards, then system memory: a Mac's own, or `gib` at a peak of `gb_s`, or else `host`'s."""
    if shared := next((card for card in cards if card.shared), None):
        if len(cards) > 1 or gib or gb_s:
            raise InputError(
                f"{shared.name} is a whole machine with one memory, so it takes no other card and no RAM."
            )
        gib, gb_s = shared.gib, min(shared.gb_s or _FASTEST_CORES_GB_S, _FASTEST_CORES_GB_S)
    if gib is not None:
        if not SYSTEM_BYTES / GIB < gib <= _MAX_GIB:
            raise InputError(f"System memory must be over 2 and at most {_MAX_GIB} GiB, not {gib:g}.")
        total = int(gib * GIB)
        host = Device(HOST_ID, "System memory", "host", total, total - SYSTEM_BYTES)
        gb_s = MEMORY_SPEEDS[USUAL_MEMORY] if gb_s is None else gb_s
    if gb_s is not None:
        if not 1 <= gb_s <= 10_000:
            raise InputError(f"The speed of system memory must be from 1 to 10,000 GB/s, not {gb_s:g}.")
        host = replace(host, bandwidth_gb_s=_READ_SHARE * gb_s)
    return (*imagine(cards), host)


def _gpu_share(card: TableCard) -> float:
    """macOS lets the GPU hold only so much of the memory."""
    if not card.name.startswith("Apple"):
        return 1
    return 3 / 4 if card.gib > 32 else 2 / 3


def _family(name: str) -> list[str]:
    return _words_and_size(re.sub(r" Graphics\b| \((RADV|DG2|BMG)\b.*", "", name))[0]


def _names(cards: Sequence[TableCard]) -> str:
    return ", ".join(card.name for card in cards)
