"""The engine with layers on a card."""

import pytest

from outrider.engine.child.resident import COMPILING
from outrider.engine.requests import DescribeBuild, Load
from outrider.fit.estimate.fallback import plan_to_load
from outrider.fit.estimate.prepare import ask
from outrider.records import Round
from outrider.runtime.kernels.choice import foresee
from outrider.service.doctor.check import check_devices
from outrider.settings import LoadSettings, ModelSettings
from outrider.units import MIB
from tests.support.gpu import TEXT, request
from tests.support.heads import write_pair
from tests.support.tiny import write_tiny

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]


def layers_on(card, placements):
    return sum(each.layers for each in placements if each.device_id == card.id)


@pytest.mark.parametrize(
    ("architecture", "main", "draft", "layers"),
    [
        ("llama", {}, {}, (3, 3)),
        ("llama", {"gpu_layers": 2}, {"gpu_layers": 0}, (2, 0)),
        ("llama", {"gpu_layers": 0}, {"gpu_layers": -1}, (0, 3)),
        ("gemma3", {"gpu_layers": 2}, {"gpu_layers": 1}, (2, 1)),
        ("qwen35", {"gpu_layers": 2}, {}, (2, 3)),
        ("qwen3moe", {"gpu_layers": -1, "experts_on_cpu": True}, {"gpu_layers": 0}, (3, 0)),
    ],
    ids=["full", "partial", "draft alone", "partial sliding", "partial hybrid", "experts on the CPU"],
)
def test_any_share_of_the_layers_gives_the_cpus_tokens(engine, card, case, architecture, main, draft, layers):
    each = case(architecture)
    main, draft = (
        ModelSettings(path, devices=(card.id,), **options)
        for path, options in ((each.main, main), (each.draft, draft))
    )
    loaded = engine.call(Load(LoadSettings(main, draft, 1024, 2, kernels="own")))
    assert (layers_on(card, loaded.main), layers_on(card, loaded.draft)) == layers
    assert loaded.kernels == foresee(2).kernels
    assert not (loaded.same_bits and layers[0])
    answers = [engine.call(request(speculation, isolated=True)) for speculation in ("off", 3, "auto")]
    assert [answer.tokens for answer in answers] == [each.tokens] * 3
    assert 0 < answers[1].accepted < answers[1].drafted
    assert card.name in answers[0].devices

    *_, again = (engine.call(request(3, text)) for text in (TEXT, TEXT[::-1], TEXT))
    assert again.cached_tokens >= again.prompt.tokens - 8
    assert again.tokens == each.tokens


@pytest.mark.parametrize(
    ("name", "layers"),
    [("built-in", -1), ("assistant", -1), ("eagle3", -1), ("dflash", -1), ("mtp", 2), ("dflash", 2)],
)
def test_a_head_reads_hidden_rows_from_the_card(engine, card, tmp_path, name, layers):
    """A ring head is right only if it is given the right rows."""
    pair = write_pair(tmp_path, name, ring=True)
    main = ModelSettings(pair.main, layers, devices=(card.id,))
    loaded = engine.call(Load(LoadSettings(main, ModelSettings(pair.head), 512, 1)))
    assert any(each.layers for each in loaded.main if each.device_id != card.id) == (layers > 0)
    assert max(loaded.draft, key=lambda each: each.compute_mib + each.weights_mib).device_id == card.id
    plain, fixed, auto = (engine.call(request(each, count=50)) for each in ("off", 3, "auto"))
    assert plain.tokens == fixed.tokens == auto.tokens
    assert [each.kept for each in fixed.rounds[9:13]] == [3] * 4


def test_stop_ends_an_answer_and_the_next_is_right(engine, card, case):
    each = case("llama")
    engine.call(Load(LoadSettings(ModelSettings(each.main), ModelSettings(each.draft), 8192, 1)))
    for moment in (Round, object):  # among the guesses, and before the prompt is read

        def stop(event, moment=moment):
            if isinstance(event, moment):
                engine.cancel()

        text = TEXT if moment is Round else TEXT * 80
        stopped = engine.call(request(3, text, None), stop)
        assert stopped.stop == "stopped" and card.name in stopped.devices
        assert bool(stopped.tokens) == (moment is Round)
        assert engine.call(request(3)).tokens == each.tokens


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("llama", {}), ("llama", {"gpu_layers": 2, "kv_type": "q8_0"}), ("gemma3", {}), ("qwen35", {})],
    ids=["plain", "partial with a q8_0 cache", "sliding", "hybrid"],
)
def test_the_estimate_is_what_llama_cpp_logs(engine, devices, card, tmp_path, architecture, options):
    # Wide enough for the log, which has two decimals of a MiB, to be good to 1%.
    path = write_tiny(tmp_path / "wide.gguf", architecture, width=256)
    loaded = engine.call(
        Load(LoadSettings(ModelSettings(path, devices=(card.id,), **options), None, 8192, 1))
    )
    estimates = plan_to_load(ask(loaded.settings, devices)).main
    assert [each.device_id for each in loaded.main] == list(estimates) == [card.id, "CPU"]
    for each in loaded.main:
        estimate = estimates[each.device_id]
        assert estimate.cache / MIB == pytest.approx(each.cache_mib, rel=0.01)
        assert estimate.weights / MIB == pytest.approx(each.weights_mib, rel=0.01, abs=0.01)
        # The estimate has room to widen a quantised cache, which CUDA needs and Vulkan does not.
        assert 0.75 < estimate.compute / MIB / each.compute_mib < (1.75 if options else 1.25)


def test_the_check_names_the_back_end_shows_its_wait_and_passes(engine, card):
    build, labels = engine.call(DescribeBuild()), set()
    assert not build.features.startswith("CPU")
    trials = check_devices(engine, build, lambda label, _: labels.add(label))
    (trial, *_) = (each for each in trials if each.device == card.name)
    assert [step.outcome for step in trial.steps] == ["passed"] * 5, trial
    assert COMPILING.format("draft model") in labels
