"""How busy and how full the machine is at this moment."""

from dataclasses import dataclass

import psutil

from outrider.hardware import nvml
from outrider.hardware.host import host_device


@dataclass(frozen=True, slots=True)
class GpuSample:
    name: str
    used_bytes: int | None  # each is None when the driver does not say
    total_bytes: int | None
    busy_percent: int | None


@dataclass(frozen=True, slots=True)
class Sample:
    gpus: tuple[GpuSample, ...]  # NVIDIA's only
    cpu_percent: float  # since this thread's previous sample
    ram_used_bytes: int
    ram_total_bytes: int


def sample() -> Sample:
    gpus = []
    for card in nvml.visible(nvml.read_cards().cards):
        used = card.total_bytes and card.total_bytes - (card.free_bytes or 0)
        gpus.append(GpuSample(card.name, used, card.total_bytes, card.busy_percent))
    host = host_device()
    return Sample(tuple(gpus), psutil.cpu_percent(), host.total_bytes - host.free_bytes, host.total_bytes)
