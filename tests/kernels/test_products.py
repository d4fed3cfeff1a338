import numpy as np
import pytest

from outrider.models.gguf.tensor_types import TENSOR_TYPES
from tests.support.operations import block_of, product, random_weights

QUANTISED = (
    *("Q1_0", "Q2_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4", "NVFP4"),
    *("TQ2_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
)
KINDS = (*QUANTISED, "F16", "BF16", "F32", "TQ1_0", "F8_E4M3")  # the last two by ggml's dot product


def depth_for(random, kind):
    granule = max(32, block_of(kind)[0])
    return int(random.integers(256, 1280)) // granule * granule


def activations(random, *shape, kind=None):
    """Values that 8 bits and a scale for every 32 hold exactly, so that only float rounding is left."""
    steps = random.integers(-42, 43, (np.prod(shape) // 32, 32))  # small enough for any sum in 16 bits
    blocks, peaks = np.arange(len(steps)), random.integers(0, 32, len(steps))
    steps[blocks, peaks], steps[blocks, peaks ^ 1] = random.choice([-127, 127], len(steps)), 0
    powers = -7 if kind == "TQ1_0" else random.integers(-9, -4, (len(steps), 1))  # ggml scales 256 at once
    return (steps * 2.0**powers).reshape(shape).astype(np.float32)


def assert_close(found, x, weights):
    assert np.all(
        np.abs(found - x @ weights.swapaxes(-1, -2)) <= 2e-6 * np.abs(x) @ np.abs(weights).swapaxes(-1, -2)
    )


def test_every_type_that_a_matrix_can_have_is_covered():
    for_other_uses = {"Q8_K", "I8", "I16", "I32", "I64", "F64"}
    assert set(KINDS) == {each.name for each in TENSOR_TYPES.values()} - for_other_uses


@pytest.mark.parametrize("kind", KINDS)
def test_every_width_equals_numpy(own, kind):
    random, left_to_ggml = np.random.default_rng(KINDS.index(kind)), own.inexact_nodes.value
    for width in (*range(1, 34), 65, 150):
        depth = depth_for(random, kind)
        stored, weights = random_weights(random, kind, (int(random.integers(1, 70)), depth))
        x = activations(random, width, depth, kind=kind)
        assert_close(product(kind, stored, x), x, weights)
    assert own.inexact_nodes.value == left_to_ggml


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_has_the_same_bits_at_any_width_on_any_threads(own, kind):
    random = np.random.default_rng(1)
    stored, weights = random_weights(random, kind, (1100, 1024))  # enough work to be shared
    x = random.normal(size=(70, 1024)).astype(np.float32)
    whole = product(kind, stored, x)
    assert np.abs(whole - x @ weights.T).mean() < 0.01 * np.abs(whole).mean()
    for threads, width in [(1, 1), (2, 4), (3, 7), (5, 33), (2, 70)]:
        assert np.array_equal(product(kind, stored, x[-width:], threads), whole[-width:])


@pytest.mark.parametrize("kind", QUANTISED)
@pytest.mark.parametrize("fill", [0x00, 0x77, 0x7F, 0x80, 0xFF])
def test_extreme_values_do_not_overflow_a_16_bit_sum(own, kind, fill):
    stored, weights = random_weights(np.random.default_rng(2), kind, (16, 512), fill)
    x = np.array([[1e4], [-1e4], [0]], np.float32).repeat(512, axis=1)
    assert np.allclose(
        product(kind, stored, x), x @ weights.T, 1e-4, 1e-5 * np.abs(x[0] @ np.abs(weights).T).max()
    )


@pytest.mark.parametrize("kind", QUANTISED)
def test_activations_that_agree_with_large_weights_do_not_overflow(own, kind):
    """Each token is dense and has the signs of one row, so that none of that row's products cancel."""
    random = np.random.default_rng(7)
    stored, weights = random_weights(random, kind, (64, 2048))
    for fill, row in zip(range(0, 256, 17), range(16), strict=True):
        stored[row], weights[row] = (each[0] for each in random_weights(random, kind, (1, 2048), fill))
    x = (np.sign(weights) * random.uniform(np.linspace(0, 1, 2048), 1, weights.shape)).astype(np.float32)
    exact = (x * weights).sum(axis=1)
    assert np.allclose(product(kind, stored, x).diagonal(), exact, 3e-3, 0)


@pytest.mark.parametrize("kind", [kind for kind in QUANTISED if kind.startswith(("IQ1", "IQ2", "IQ3"))])
def test_every_entry_of_a_code_book_is_ggmls(own, kind):
    stored, weights = random_weights(np.random.default_rng(8), kind, (2048, 256))  # each one, many times over
    assert np.allclose(product(kind, stored, np.eye(256, dtype=np.float32)), weights.T, 1e-6, 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("tokens", "shared"), [(1, True), (5, False), (140, True)])
def test_experts_equal_numpy(own, kind, tokens, shared):
    random = np.random.default_rng(3)
    stored, weights = random_weights(random, kind, (5, 40, 512))
    x = activations(random, tokens, 1 if shared else 3, 512, kind=kind)
    experts = np.array([random.permutation(5)[:3] for _ in range(tokens)])
    experts[-1, 1] = -1  # a skipped slot
    chosen = np.where(experts[..., None, None] < 0, 0, weights[experts])
    assert_close(product(kind, stored, x, 3, experts)[:, :, None], x[:, :, None], chosen)


@pytest.mark.parametrize("kind", ["Q8_0", "F16"])
@pytest.mark.parametrize("tokens", [1, 3])
def test_a_stack_of_matrices_is_shared_by_groups_of_heads(own, kind, tokens):
    random = np.random.default_rng(4)
    stored, weights = random_weights(random, kind, (2, 20, 64))
    x = activations(random, 6, tokens, 64)
    assert_close(product(kind, stored, x), x, weights.repeat(3, axis=0))


@pytest.mark.parametrize("kind", ["Q4_K", "Q4_0", "IQ4_XS", "IQ2_S", "F16"])
def test_a_nan_spoils_its_own_token_alone(own, kind):
    random = np.random.default_rng(5)
    x = activations(random, 3, 256)
    x[1, 70] = np.nan
    found = product(kind, random_weights(random, kind, (16, 256))[0], x)
    assert (
        np.isnan(found).all(axis=1).tolist() == np.isnan(found).any(axis=1).tolist() == [False, True, False]
    )


@pytest.mark.parametrize(("kind", "depth"), [("F8_E4M3", 40), ("F16", 40)])
def test_odd_shapes_stay_with_ggml_and_are_counted(own, kind, depth):
    random, before = np.random.default_rng(6), own.inexact_nodes.value
    stored, weights = random_weights(random, kind, (16, depth))
    x = random.normal(size=(2, depth)).astype(np.float32)
    assert np.abs(product(kind, stored, x) - x @ weights.T).mean() < 0.02 * np.abs(x @ weights.T).mean()
    assert own.inexact_nodes.value == before + 1
