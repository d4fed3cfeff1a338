"""A card compiles kernels as it meets them, which can take as long as a thousand passes."""

from statistics import median

import pytest

from outrider.engine.child.resident import COMPILING
from outrider.engine.requests import Load
from outrider.settings import LoadSettings, ModelSettings
from tests.support.call import Call
from tests.support.gpu import is_software, load_unprepared, request
from tests.support.heads import write_pair

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]

_FAR = 10  # times a steady pass: more than a busy machine makes of one, and far less than compiling does


@pytest.fixture
def settings(card, tmp_path, monkeypatch):
    """A model that soon repeats itself, on a driver that has forgotten what it compiled."""
    monkeypatch.setenv("MESA_SHADER_CACHE_DISABLE", "true")
    monkeypatch.setenv("__GL_SHADER_DISK_CACHE", "0")
    return LoadSettings(ModelSettings(write_pair(tmp_path, "dflash", ring=True).main), None, 1024, 1)


def assert_not_misled(answer):
    """What Auto believed as the answer began, against the passes that it then made."""
    assert answer.accepted > 50
    for guesses in {0, len(answer.rounds[-3].guesses)}:
        steady = median(each.check_seconds for each in answer.rounds[1:] if len(each.guesses) == guesses)
        assert answer.prompt.check_costs[guesses] < _FAR * steady


def test_a_load_shows_the_wait_and_learns_nothing_from_it(engine, settings):
    events = []
    engine.call(Load(settings), events.append)
    shown = [each.fraction for each in events if each.label == COMPILING.format("main model")]
    assert shown == sorted(set(shown)) and shown[-1] > 0.9
    assert_not_misled(engine.call(request("auto", count=300)))


def test_nor_does_an_answer_that_meets_new_widths(engine, card, settings):
    engine.call(Call(load_unprepared, (settings,)))
    first, second = (engine.call(request("auto", count=300)) for _ in range(2))
    assert first.tokens == second.tokens
    assert_not_misled(second)
    if is_software(card):  # known to compile for each width
        checks = [each.check_seconds for each in first.rounds if each.guesses]
        assert max(checks) > _FAR * min(checks)
