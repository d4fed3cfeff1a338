"""A pretend NVIDIA driver, as a C library under the real pynvml."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pynvml
import pytest

from outrider.units import MIB

CALLS = ("memory_v2", "memory_v1", "name", "pci", "clock", "use", "processes", "handle")
NOT_AVAILABLE = 2**64 - 1


class Card(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_char * 64) for name in ("name", "uuid")),
        *((name, ctypes.c_ulonglong) for name in ("total", "free", "process_bytes")),
        *((name, ctypes.c_uint) for name in ("bus", "clock_mhz", "bus_bits", "busy", "pid")),
        ("errors", ctypes.c_int * len(CALLS)),
    )

    def fail(self, error, *calls):
        for call in calls:
            self.errors[CALLS.index(call)] = error


class Driver(ctypes.Structure):
    _fields_ = (("init_error", ctypes.c_int), ("count", ctypes.c_uint), ("cards", Card * 4))

    def add(self, name="NVIDIA GeForce RTX 3090", total_mib=24576, free_mib=24076, **fields):
        """An idle RTX 3090, unless told otherwise."""
        index, self.count = self.count, self.count + 1
        usual = {"uuid": f"GPU-{index}abc-def".encode(), "bus": index + 1, "clock_mhz": 9751, "bus_bits": 384}
        self.cards[index] = Card(
            name=name.encode(), total=total_mib * MIB, free=free_mib * MIB, **usual | fields
        )
        return self.cards[index]


def build(folder):
    library = folder / "libnvidia-ml-stand-in.so"
    if not library.exists():
        compiler = shutil.which("cc") or pytest.skip("the stand-in driver needs a C compiler")
        subprocess.run(
            [compiler, "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True
        )
    return ctypes.CDLL(str(library))


def install(folder, monkeypatch):
    """A driver with no cards yet, for this test only."""
    library = build(folder)
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    driver = Driver.in_dll(library, "driver")
    driver.init_error = driver.count = 0
    return driver
