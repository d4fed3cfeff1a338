"""The estimate against what llama.cpp logged on real cards, in public bug reports. Sizes are MiB."""

from dataclasses import replace

import pytest

from outrider.fit.advice.figures import fully_offloaded
from outrider.fit.advice.report import make_report
from outrider.fit.estimate.memory import Footprint
from outrider.fit.estimate.placement import make_plan
from outrider.settings import ModelSettings
from outrider.units import mib
from tests.support.budgets import cards, describe, question
from tests.support.shapes import SMALL

MLA = {"attention.key_length_mla": 192, "attention.value_length_mla": 128, "attention.value_length": 512}
DELTA = {"ssm.conv_kernel": 4, "ssm.inner_size": 6144, "ssm.state_size": 128, "ssm.group_count": 16}
GEMMA4 = {
    "attention.sliding_window": 512,
    "attention.sliding_window_pattern": [True, True, False] * 2,
    "attention.key_length_swa": 64,
    "attention.value_length_swa": 64,
    "attention.shared_kv_layers": 2,
}


def caches(architecture, layers, key_heads, head, context, kv_type="f16", keys=None, is_main=False):
    sizes = {
        "attention.head_count_kv": key_heads,
        "attention.key_length": head,
        "attention.value_length": head,
    }
    model = describe(SMALL.but({"block_count": layers} | sizes | (keys or {}), architecture=architecture))
    return mib(
        sum(Footprint(model.shape, ModelSettings(model.path, kv_type=kv_type), context, is_main).caches)
    )


@pytest.mark.parametrize(
    ("model", "logged"),
    [
        (("glm4", 61, 2, 128, 32768), 1952),
        (("qwen3moe", 48, 4, 128, 16384), 384 + 1152),
        (("qwen3moe", 94, 4, 128, 16384, "q8_0"), 1598),
        (("deepseek2", 61, 1, 576, 16384, "f16", MLA), 1098),  # its keys: the values are no longer kept
        (("gpt-oss", 24, 8, 64, 131072, "f16", {"attention.sliding_window": 128}), 3072 + 18),
        (("gemma3", 26, 1, 256, 4096), 104),  # from before sliding layers had a cache of their own
        (("qwen3", 36, 8, 128, 8192), 1152),
        (("qwen35", 65, 4, 256, 131072, "q8_0", DELTA | {"nextn_predict_layers": 1}), 4352 + 598.5 / 4),
    ],
    ids=lambda each: each[0] if isinstance(each, tuple) else "",
)
def test_logged_caches_are_reproduced(model, logged):
    assert caches(*model) == pytest.approx(logged, abs=0.01)


@pytest.mark.parametrize("feed_forward_heads", [0, 2])
def test_only_the_attention_blocks_of_nemotron_h_have_a_cache(feed_forward_heads):
    keys = {"feed_forward_length": [0, 0, 512, 512]}
    heads = [0, 2, feed_forward_heads, feed_forward_heads]
    assert caches("nemotron_h", 4, heads, 128, 8192, keys=keys) == mib(8192 * 2 * 128 * 2 * 2)


def test_sliding_layers_may_have_their_own_width_and_late_layers_no_cache():
    sliding, full = 1024 * 2 * 64 * 2 * 2, 8192 * 2 * 128 * 2 * 2
    assert caches("gemma4", 6, 2, 128, 8192, keys=GEMMA4) == mib(3 * sliding + full)


@pytest.mark.parametrize(
    ("name", "on_card", "on_host"),
    [("Qwen3-4B", 2375.91, 304.28), ("Qwen3-32B", 18423.65, 417.30), ("Gemma-3-1B", 762.54, 306.0)],
)
def test_logged_weights_are_reproduced_with_a_tied_output_on_both_sides(name, on_card, on_host):
    weights = [mib(usage.weights) for usage in make_plan(question(name, context=4096)).main.values()]
    assert weights == pytest.approx([on_card, on_host], rel=0.001)


def test_experts_on_the_cpu_leave_the_logged_rest_on_two_cards():
    two = cards("RTX 4090", "RTX 5090")
    asked = question("Qwen3-30B-A3B", context=16384, devices=two, experts_on_cpu=True, split=(12, 37))
    first, second, _ = make_plan(asked).main.values()
    assert [mib(first.cache), mib(second.cache)] == [384, 1152]
    assert [mib(first.weights), mib(second.weights)] == pytest.approx([135.76, 648.66], rel=0.01)


def test_the_fully_offloaded_figures_do_not_depend_on_the_placement():
    figures = fully_offloaded(question("Qwen3-4B"), 8192)
    assert figures == fully_offloaded(question("Qwen3-4B", gpu_layers=3), 8192)
    assert figures == fully_offloaded(question("Qwen3-4B", devices=()), 8192)


def test_an_unknown_architecture_is_called_rough():
    asked = question("Qwen3-4B")
    assert not make_report(asked, None).warnings
    (warning,) = make_report(replace(asked, main=describe(SMALL.but(architecture="novel"))), None).warnings
    assert "rough" in warning
