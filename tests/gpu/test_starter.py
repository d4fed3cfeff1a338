"""On a real card, with the starter pair, which these tests fetch into the user's cache folder."""

import json

import platformdirs
import pytest

from outrider.cli.main import main
from outrider.engine.requests import Generate, Load
from outrider.fit.estimate.fallback import plan_to_load
from outrider.fit.estimate.prepare import ask
from outrider.hardware.nvml import read_cards
from outrider.prompting.message import Message, Prompt
from outrider.service.starter import ensure_starter
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.units import MIB
from tests.support.gpu import is_software

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def settings(card):
    if is_software(card):
        pytest.skip("a software device is too slow for the starter pair, and its speed means nothing")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "OUTRIDER_HOME", str(platformdirs.user_cache_path("outrider", appauthor=False) / "test-models")
        )
        return LoadSettings(*map(ModelSettings, ensure_starter("F16")), context=4096)


def test_every_layer_of_both_models_is_on_a_card(engine, settings):
    loaded = engine.call(Load(settings))
    answer = engine.call(
        Generate(Prompt((Message("user", "What is the capital of France?"),)), Sampling(0), 3, 20)
    )
    assert sum(each.layers for each in (*loaded.main, *loaded.draft) if each.device_name == "CPU") == 0
    assert "Paris" in answer.text and "CPU" not in answer.devices


def test_measured_memory_is_near_the_estimate(engine, settings, devices):
    free_before = {card.id: card.free_bytes for card in read_cards().cards}
    loaded = engine.call(Load(settings))
    plan = plan_to_load(ask(loaded.settings, devices))
    for each in (each for each in loaded.main if each.layers):
        estimate = plan.main[each.device_id]
        assert (estimate.weights / MIB, estimate.cache / MIB) == pytest.approx(
            (each.weights_mib, each.cache_mib), rel=0.01
        )
        assert estimate.compute / MIB == pytest.approx(each.compute_mib, abs=100)
    need = {device.id: plan.need(device) for device in devices}
    for card in read_cards().cards:  # the driver's own account, overhead included
        if card.id in plan.main:
            assert free_before[card.id] - card.free_bytes == pytest.approx(need[card.id], abs=400 * MIB)


def test_auto_is_faster_than_off_in_the_benchmark(settings, capsys):
    assert main(["bench", "-m", str(settings.main.path), "-md", str(settings.draft.path), "--json"]) == 0
    overall = json.loads(capsys.readouterr().out)["rows"][-1]
    assert (overall["workload"], overall["contender"]) == (None, "auto")
    assert overall["speedup"]["value"] > 1
