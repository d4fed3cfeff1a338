"""NVIDIA's cards, as their driver reports them. Any call may fail, and then that figure is missing."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pynvml


@dataclass(frozen=True, slots=True)
class NvmlCard:
    id: str  # its PCI address, spelt as llama.cpp spells it
    uuid: str
    name: str
    total_bytes: int | None
    free_bytes: int | None
    shares_system_memory: bool
    process_bytes: int | None  # held by the process that was asked about; None when the driver does not say
    bandwidth_gb_s: float | None
    busy_percent: int | None


@dataclass(frozen=True, slots=True)
class NvmlReading:
    cards: tuple[NvmlCard, ...]
    problems: tuple[str, ...] = ()  # having no NVIDIA driver at all is not one


def read_cards(pid: int | None = None) -> NvmlReading:
    """Every card, whatever CUDA_VISIBLE_DEVICES says."""
    try:
        # Never shut down: starting costs far more than a reading, and a second start is free.
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return NvmlReading(())
        return NvmlReading((), (f"The NVIDIA driver does not answer ({error}).",))
    cards, problems = [], []
    for index in range(count):
        try:
            cards.append(_read_card(pynvml.nvmlDeviceGetHandleByIndex(index), index, pid))
        except pynvml.NVMLError as error:
            problems.append(f"NVIDIA card {index} does not answer ({error}), and is left out.")
    return NvmlReading(tuple(cards), tuple(problems))


def visible(cards: Sequence[NvmlCard], environment: Mapping[str, str] = os.environ) -> list[NvmlCard]:
    """Those that CUDA_VISIBLE_DEVICES leaves. As in CUDA, the list ends at its first bad entry."""
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return list(cards)
    numbered = sorted(cards, key=lambda card: card.id)
    if environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        numbered.sort(key=lambda card: -(card.bandwidth_gb_s or 0))  # CUDA puts its fastest card first
    chosen: list[NvmlCard] = []
    for entry in (each.strip() for each in listed.split(",")):
        if entry.isdecimal():
            matches = numbered[int(entry) : int(entry) + 1]
        else:
            matches = [card for card in cards if entry.startswith("GPU-") and card.uuid.startswith(entry)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # some WSL drivers give a name that is not text
        return None


def _read_card(handle: Any, index: int, pid: int | None) -> NvmlCard:
    shared = False
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
    try:
        memory = memory or pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        shared = error.value == pynvml.NVML_ERROR_NOT_SUPPORTED
    pci = _ask(pynvml.nvmlDeviceGetPciInfo, handle)
    clock = _ask(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_MEM)
    bus_bits = _ask(pynvml.nvmlDeviceGetMemoryBusWidth, handle)
    use = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) if pid else None
    return NvmlCard(
        id=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else f"CUDA{index}",
        uuid=_ask(pynvml.nvmlDeviceGetUUID, handle) or "",
        name=_ask(pynvml.nvmlDeviceGetName, handle) or f"NVIDIA card {index}",
        total_bytes=memory.total if memory else None,
        free_bytes=memory.free if memory else None,
        shares_system_memory=shared,
        process_bytes=next((each.usedGpuMemory for each in processes or () if each.pid == pid), None),
        bandwidth_gb_s=2 * clock * bus_bits / 8000 if clock and bus_bits else None,
        busy_percent=use.gpu if use else None,
    )
