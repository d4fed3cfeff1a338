"""Whatever stalls while costs are learnt, Auto is back at its best within a few answers."""

import pytest

from outrider.decoding.model import ON_CARD
from tests.support.simulation import CURVES, fresh_text, simulate, small_draft, writing

TEXT = fresh_text(630)


class Stalling:
    def __init__(self, cost, first_use=0.0, busy=lambda width: 0.0):
        self._cost, self._first_use, self.busy, self._warm = cost, first_use, busy, set()

    def __call__(self, width):
        stall = self._first_use * (width not in self._warm) + self.busy(width)
        self._warm.add(width)
        return self._cost(width) + stall


def later_answer(main, draft):
    decoder = writing(TEXT, main, lambda _: 0.8, draft)
    decoder.main.traits = ON_CARD._replace(branches=1)
    main.busy = draft.busy = lambda width: 0.0
    for _ in range(2):
        simulate(decoder, TEXT[:30], 600, "auto", isolated=True)
    return simulate(decoder, TEXT[:30], 300, "auto", isolated=True).seconds


@pytest.fixture(
    scope="module", params=[CURVES["flat"], lambda width: 0.04 + 0.008 * width], ids=["card", "cpu"]
)
def curve(request):
    cost = request.param
    return cost, later_answer(Stalling(cost), Stalling(small_draft))


@pytest.mark.parametrize(
    ("main", "draft"),
    [
        pytest.param({"first_use": 3.0}, {}, id="every width compiles for seconds"),
        pytest.param({}, {"busy": lambda width: 0.1}, id="busy while the draft is timed"),
        pytest.param({"busy": lambda width: 0.3}, {}, id="busy while the main model is timed"),
        pytest.param({"busy": lambda width: 0.3 * (width > 1)}, {}, id="busy for all but plain steps"),
        pytest.param({"busy": lambda width: 0.3 * (width == 1)}, {}, id="busy for plain steps"),
    ],
)
def test_a_later_answer_is_within_a_tenth(curve, main, draft):
    cost, best = curve
    assert later_answer(Stalling(cost, **main), Stalling(small_draft, **draft)) < 1.1 * best


def test_a_stall_that_takes_all_the_time_for_timing_heals_too(curve):
    cost, best = curve
    stalls = iter([0.5] * 4)
    main = Stalling(cost, busy=lambda _: next(stalls, 0.0))
    assert later_answer(main, Stalling(small_draft)) < 1.1 * best


def test_a_lucky_plain_step_and_a_slow_trial_do_not_end_guessing():
    def cost(width):
        return (0.126 + 0.054 * width) * (flukes[width].pop() if flukes.get(width) else 1)

    flukes = {}
    decoder = writing(TEXT, cost, lambda _: 0.9, lambda width: 0.013 + 0.002 * width)
    flukes.update({1: [0.45], 2: [1.5]})
    simulate(decoder, TEXT[:45], 20, "copy", isolated=True)
    simulate(decoder, TEXT[:45], 30, "auto", capped=False, isolated=True)
    assert len(simulate(decoder, TEXT[:45], 57, "auto", capped=False, isolated=True).steps) < 35
