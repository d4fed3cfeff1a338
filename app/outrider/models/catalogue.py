"""Pairs that are known to go together, ranked for this machine without asking the network."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from outrider import paths
from outrider.fit.plan import overhead
from outrider.hardware.device import Device
from outrider.units import MIB

_WORKING_BYTES = 150 * MIB  # for each model; its header, which would say exactly, is not at hand


@dataclass(frozen=True, slots=True)
class Listed:
    name: str
    link: str  # as a user could paste it
    file_bytes: int
    cache_bytes: int  # at the catalogue's context


@dataclass(frozen=True, slots=True)
class Suggestion:
    models: tuple[Listed, ...]  # the main model, then its draft if it has one
    note: str
    need_bytes: int
    spare_bytes: int  # below zero, what is missing


@dataclass(frozen=True, slots=True)
class Suggestions:
    pairs: tuple[Suggestion, ...]  # the largest that fits first, then the nearest misses
    devices: tuple[Device, ...]  # those budgeted against
    quantisation: str
    context: int


def suggest(devices: Sequence[Device]) -> Suggestions:
    """`devices` has the host last, which counts only where there is no card."""
    catalogue = json.loads(paths.resource("catalogue.json").read_bytes())
    quantisation = catalogue["quantisation"]
    listed = {
        name: Listed(
            name, f"{each['repository']}:{quantisation}", each["file_mib"] * MIB, each["cache_mib"] * MIB
        )
        for name, each in catalogue["models"].items()
    }
    used = tuple(device for device in devices if device.kind in ("gpu", "remote")) or (devices[0],)
    free = sum(device.free_bytes for device in used)
    pairs = []
    for pair in catalogue["pairs"]:
        models = tuple(listed[pair[role]] for role in ("main", "draft") if pair[role])
        need = sum(each.file_bytes + each.cache_bytes + _WORKING_BYTES for each in models)
        need += sum(map(overhead, used))
        pairs.append(Suggestion(models, pair["note"], need, free - need))
    pairs.sort(key=lambda pair: (pair.spare_bytes < 0, abs(pair.spare_bytes)))
    return Suggestions(tuple(pairs), used, quantisation, catalogue["context"])
