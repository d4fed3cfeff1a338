import gguf
import numpy as np
import pytest

from tests.support.operations import attention


def problem(seed, tokens, depth, heads=6, cache_heads=2, key_size=64, value_size=64, window=None):
    """The last `tokens` of `depth` attend to a cache that has room to spare."""
    random, cells = np.random.default_rng(seed), -(-depth // 256) * 256
    shapes = (tokens, heads, key_size), (cells, cache_heads, key_size), (cells, cache_heads, value_size)
    q, k, v = (2 * random.normal(size=shape).astype(np.float32) for shape in shapes)
    age = np.arange(depth - tokens, depth)[:, None] - np.arange(cells)
    return q, k, v, np.where((age >= 0) & (age < (window or depth)), 0, -np.inf).astype(np.float16)


def reference(kind, q, k, v, mask, slopes=1.0, cap=0.0, sinks=None):
    stored = gguf.GGMLQuantizationType[kind]
    k, v = (gguf.dequantize(gguf.quantize(each, stored), stored).astype(float) for each in (k, v))
    k, v = (each.repeat(q.shape[1] // each.shape[1], axis=1) for each in (k, v))
    scores = np.einsum("thd,chd->thc", q, k) / np.sqrt(q.shape[-1])
    weights = np.exp((cap * np.tanh(scores / cap) if cap else scores) + slopes * mask[:, None].astype(float))
    total = weights.sum(axis=-1) + (0 if sinks is None else np.exp(sinks))
    return np.einsum("thc,chd->thd", weights, v) / total[..., None]


@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_0", "F32"])
@pytest.mark.parametrize(
    ("tokens", "depth", "options"),
    [
        (1, 1, {}),
        (1, 1300, {"heads": 4, "cache_heads": 4}),
        (4, 513, {"key_size": 128, "value_size": 128}),
        (7, 1100, {"window": 100}),
        (33, 600, {"heads": 8, "cache_heads": 1, "key_size": 96, "value_size": 32}),
        (70, 70, {"window": 16}),
    ],
)
def test_equals_numpy(own, kind, tokens, depth, options):
    inputs, left_to_ggml = problem(depth, tokens, depth, **options), own.inexact_nodes.value
    assert np.allclose(attention(kind, *inputs, threads=2), reference(kind, *inputs), 0, 5e-5)
    assert own.inexact_nodes.value == left_to_ggml


@pytest.mark.parametrize("size", [8, 40, 80])
def test_heads_of_odd_sizes(own, size):
    inputs = problem(size, 3, 90, key_size=size, value_size=size)
    assert np.allclose(attention("F16", *inputs), reference("F16", *inputs), 0, 5e-5)


@pytest.mark.parametrize("extra", [{"cap": 5.0}, {"sinks": np.linspace(-3, 14, 6, dtype=np.float32)}])
def test_soft_caps_and_sinks(own, extra):
    inputs = problem(1, 3, 700)
    assert np.allclose(attention("F16", *inputs, **extra), reference("F16", *inputs, **extra), 0, 5e-5)


def test_alibi(own):
    q, k, v, mask = problem(2, 2, 200)
    mask -= np.abs(np.arange(198, 200)[:, None] - np.arange(256))
    slopes = 2.0 ** -np.array([2, 4, 6, 8, 1, 3])[:, None]
    assert np.allclose(
        attention("F16", q, k, v, mask, max_bias=8), reference("F16", q, k, v, mask, slopes), 0, 5e-5
    )


@pytest.mark.parametrize("kind", ["F16", "Q8_0"])
@pytest.mark.parametrize("options", [{}, {"window": 530}, {"cache_heads": 6}])
def test_a_token_has_the_same_bits_at_any_width_on_any_threads(own, kind, options):
    q, k, v, mask = problem(3, 40, 1050, **options)
    whole = attention(kind, q, k, v, mask)
    for threads, first, end in [(1, 0, 1), (2, 10, 14), (3, 11, 20), (5, 7, 40)]:
        cells = -(-(1010 + end) // 256) * 256  # llama.cpp shows no more of the cache than it must
        part = attention(kind, q[first:end], k[:cells], v[:cells], mask[first:end, :cells], threads)
        assert np.array_equal(part, whole[first:end])
