from pathlib import Path

import pytest

from outrider.decoding.model import ON_CARD, ON_CPU, SPILLED
from outrider.runtime.traits import traits_of
from outrider.settings import ModelSettings


@pytest.mark.parametrize(
    ("placement", "traits"),
    [
        ({"gpu_layers": -1}, ON_CARD),
        ({"gpu_layers": 99}, ON_CARD),
        ({"gpu_layers": 47}, ON_CARD),
        ({"gpu_layers": 20}, SPILLED),
        ({"gpu_layers": 49, "experts_on_cpu": True}, SPILLED),
        ({"gpu_layers": 49, "experts_on_cpu": True, "cpu_expert_layers": 30}, SPILLED),
        ({"gpu_layers": 49, "experts_on_cpu": True, "cpu_expert_layers": 2}, ON_CARD),
    ],
)
def test_a_model_that_leaves_the_processor_much_work_is_not_taken_for_one_on_a_card(placement, traits):
    settings = ModelSettings(Path("model.gguf"), **placement)
    assert traits_of(settings, True, 48) == traits
    assert traits_of(settings, False, 48) == ON_CPU
