from outrider.hardware import cuda_wheels, nvml
from outrider.units import GIB

CARD = nvml.NvmlCard(
    "0000:01:00.0", "GPU-1", "NVIDIA GeForce RTX 3090", 24 * GIB, 23 * GIB, False, None, 936, 0
)


def pretend_driver(monkeypatch, *cards):
    """The driver reports these cards, whatever this machine has."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvml, "read_cards", lambda pid=None: nvml.NvmlReading(cards))
    monkeypatch.setattr(
        cuda_wheels, "find_driver", lambda: cuda_wheels.Driver((12, 6), ((8, 6),)) if cards else None
    )
