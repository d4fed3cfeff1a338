"""A few named sampling settings."""

from dataclasses import replace

from outrider.settings import Sampling

PRESETS = {
    "Balanced": Sampling(),
    "Precise": Sampling(temperature=0.2),
    "Creative": Sampling(temperature=1.1, top_k=100, top_p=0.98, min_p=0.02),
    "Always the likeliest": Sampling(temperature=0),
}


def preset_name(sampling: Sampling) -> str | None:
    return next((name for name, preset in PRESETS.items() if preset == replace(sampling, seed=None)), None)
