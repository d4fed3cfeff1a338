import pytest

from outrider.decoding.calibration import warm_up
from outrider.decoding.model import ON_CARD, ON_CPU
from tests.support.simulation import CURVES, FakeClock, FakeModel, peaked


def warmed(cost, stall=0.0, traits=ON_CARD):
    clock, shown = FakeClock(), []
    model = FakeModel(lambda _: peaked(0), lambda n: cost(n) + stall * (n not in model.widths), clock)
    model.traits = traits
    warm_up(model, "main", clock, shown.append)
    assert model.tokens == [] and len(set(shown)) == len(set(model.widths))
    return model.widths


@pytest.mark.parametrize(("curve", "stall"), [("flat", 0.0), ("flat", 0.1), ("steep", 3.0)])
def test_a_card_runs_every_kind_of_pass_however_long_it_compiles(curve, stall):
    widths = warmed(CURVES[curve], stall)
    assert set(widths) > set(range(1, 9)) and max(widths) > 128


def test_slow_passes_and_the_processor_are_spared():
    assert warmed(lambda width: 1 + 0.1 * width) == [2, 1, 3, 3]
    assert warmed(CURVES["flat"], traits=ON_CPU) == [2, 1]
