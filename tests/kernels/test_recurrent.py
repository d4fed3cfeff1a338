"""Gated DeltaNet and its convolution, and going back in the models that have them."""

import re
from contextlib import closing
from ctypes import c_int, c_int64
from functools import partial

import numpy as np
import pytest

from outrider.errors import CancelledError
from outrider.fit.estimate.memory import Footprint
from outrider.hardware.device import HOST_ID
from outrider.models.gguf.info import inspect_model
from outrider.runtime import cache, devices
from outrider.runtime.kernels.graph import Graph, call
from outrider.runtime.library import llama
from outrider.runtime.loading import open_context
from outrider.runtime.model import LlamaModel
from outrider.settings import MAX_GUESSES, ModelSettings
from outrider.units import MIB
from tests.support.lenders import lenders
from tests.support.operations import _input, _result
from tests.support.stopping import flag_for_llama_cpp_alone
from tests.support.tiny import FIRST_WORD, VOCABULARY_SIZE, write_tiny


def problem(tokens, size=128, heads=6, key_heads=2, gates=1):
    """q, k, v, gate and beta, each tokens x heads x channels, and a state."""
    random = np.random.default_rng(tokens)
    q, k = random.normal(size=(2, tokens, key_heads, size)) / np.sqrt(size)
    v, state = random.normal(size=(tokens, heads, size)), random.normal(size=(heads, size, size))
    gate, beta = -random.random((tokens, heads, gates)), random.random((tokens, heads, 1))
    return [each.astype(np.float32) for each in (q, k, v, gate, beta, state)]


def delta_net(*inputs, snapshots=1, threads=1):
    """The answers, and the states from the last token's backwards."""
    tokens, heads, size = inputs[2].shape
    with Graph(threads) as graph:
        tensors = [_input(graph, each) for each in inputs]
        node = call("gated_delta_net", graph.context, *tensors, c_int64(snapshots))
        out = _result(graph, node, (tokens + snapshots * size, heads, size))
    return out[:tokens], out[tokens:].reshape(snapshots, heads, size, size)


def reference(q, k, v, gate, beta, state):
    q, k = (np.tile(each, (1, v.shape[1] // each.shape[1], 1)).astype(float) for each in (q, k))
    answers, states = [], []
    for token in range(len(v)):
        state = state * np.exp(gate[token, :, None].astype(float))
        delta = beta[token] * (v[token] - np.einsum("hvk,hk->hv", state, k[token]))
        state = state + np.einsum("hv,hk->hvk", delta, k[token])
        answers.append(np.einsum("hvk,hk->hv", state, q[token]) / np.sqrt(v.shape[-1]))
        states.insert(0, state)
    return answers, states


@pytest.mark.parametrize(
    ("tokens", "snapshots", "options"),
    [(1, 1, {}), (5, 5, {}), (3, 5, {"size": 16}), (40, 1, {"size": 48, "gates": 48, "key_heads": 6})],
)
def test_delta_net_equals_numpy_and_ggml(own, tokens, snapshots, options):
    inputs, left_to_ggml = problem(tokens, **options), own.inexact_nodes.value
    expected, written = reference(*inputs), min(tokens, snapshots)
    for own.enabled.value in (True, False):
        answers, states = delta_net(*inputs, snapshots=snapshots, threads=2)
        assert np.allclose(answers, expected[0], 0, 1e-5)
        assert np.allclose(states[:written], expected[1][:written], 0, 1e-5)
    assert own.inexact_nodes.value == left_to_ggml


def test_a_head_of_an_odd_size_is_left_to_ggml(own):
    inputs, before = problem(2, size=24), own.inexact_nodes.value
    assert np.allclose(delta_net(*inputs)[0], reference(*inputs)[0], 0, 1e-5)
    assert own.inexact_nodes.value == before + 1


@pytest.mark.parametrize("gates", [1, 128])
def test_delta_net_has_the_same_bits_at_any_width_on_any_threads(own, gates):
    *inputs, state = problem(20, heads=18, gates=gates)
    whole, last = delta_net(*inputs, state)
    for threads, first, end in [(1, 0, 1), (2, 1, 5), (3, 5, 6), (5, 6, 20)]:
        part, [state] = delta_net(*(each[first:end] for each in inputs), state, threads=threads)
        assert np.array_equal(part, whole[first:end])
    assert np.array_equal(state, last[0])


def convolution(window, x, taps, threads=1):
    """Of tokens x channels, after a window of channels x earlier tokens."""
    with Graph(threads) as graph:
        by_channel = call("transpose", graph.context, _input(graph, x))
        call("backend_view_init", by_channel)
        joined = graph.fill(call("concat", graph.context, _input(graph, window), by_channel, c_int(0)))
        return _result(graph, call("ssm_conv", graph.context, joined, _input(graph, taps)), x.shape)


@pytest.mark.parametrize(("length", "channels"), [(4, 5000), (3, 7)])
def test_a_convolution_equals_numpy_and_has_the_same_bits_at_any_width(own, length, channels):
    random, left_to_ggml = np.random.default_rng(0), own.inexact_nodes.value
    x, taps = (random.normal(size=each).astype(np.float32) for each in [(70, channels), (channels, length)])
    old = length - 1
    whole = convolution(x[:old].T, x[old:], taps, threads=3)
    windows = np.lib.stride_tricks.sliding_window_view(x, length, axis=0)
    assert np.allclose(whole, (windows * taps).sum(axis=-1), 0, 1e-5)
    for first, end in [(0, 1), (9, 14)]:
        part = convolution(x[first : first + old].T, x[first + old : end + old], taps)
        assert np.array_equal(part, whole[first:end])
    assert own.inexact_nodes.value == left_to_ggml


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("hybrid") / "qwen35.gguf", "qwen35", width=256)


def words(count, seed=0):
    return np.random.default_rng(seed).integers(FIRST_WORD, VOCABULARY_SIZE, count).tolist()


def opened(path, threads=1, **options):
    return closing(LlamaModel(ModelSettings(path, 0), 512, threads, devices.local_backends(), **options))


def one_by_one(path, text):
    with opened(path) as model:
        return np.array([model.decode([token], 1)[0].copy() for token in text])


def by_rounds(model, text):
    """The logits of the text, from passes that end in wrong guesses. The cache is moved about too."""
    random, rows = np.random.default_rng(3), []
    while (start := len(model.tokens)) < len(text):
        right = text[start : start + random.integers(1, model.free_rewind + 2)]
        wrong = words(random.integers(model.free_rewind + 2 - len(right)), start)
        rows.extend(model.decode(right + wrong, len(right + wrong))[: len(right)].copy())
        model.rewind(len(rows))
        assert model.tokens == text[: len(rows)], "going back must not cost a second reading"
        detour = random.integers(6)
        if detour == 0:
            saved = model.save()
            model.decode(words(3), 3)
            model.restore(saved)
        elif detour == 1:
            model.checkpoint()
            model.read(words(40))
            model.decode(words(3), 3)
            model.rewind(len(rows))
    return np.array(rows)


@pytest.mark.parametrize("way", ["journal", "snapshots", "lfm2"])
def test_going_back_leaves_the_bits_of_a_plain_reading(own, hybrid, tmp_path, monkeypatch, way):
    path = write_tiny(tmp_path / "lfm2.gguf", way, width=256) if way == "lfm2" else hybrid
    if way == "snapshots":  # as when some layers are on a card
        monkeypatch.setattr(cache, "JOURNALLED", ())
    text, before = words(300 if way == "journal" else 120), own.inexact_nodes.value
    with opened(path, threads=2, snapshots=4) as model:
        assert model.keeps_cells_in_order
        assert model.free_rewind == (MAX_GUESSES if way == "journal" else 4)
        assert ("0 rs_seq" in model.log) == (way == "journal")
        model.decode(words(4, 9), 4)
        model.rewind(0)  # what the journal holds is not the next text's
        assert np.array_equal(by_rounds(model, text), one_by_one(path, text))
    assert own.inexact_nodes.value == before


def test_a_pass_that_is_cut_into_pieces_finds_the_journal_in_the_cache(own, hybrid, monkeypatch):
    """As when a card borrows a layer to read a prompt. Here some passes stop at every node."""
    text = words(90)
    expected, held = one_by_one(hybrid, text), []
    stops = llama.ggml_backend_sched_eval_callback(
        lambda _, asks, __: not asks or sum(map(len, held)) % 2 == 1
    )
    monkeypatch.setattr(cache, "JOURNALLED", ())
    monkeypatch.setattr("outrider.runtime.model.open_context", partial(open_context, cb_eval=stops))
    with opened(hybrid, snapshots=4) as model:
        held.append(model.tokens)
        assert np.array_equal(by_rounds(model, text), expected)


def test_the_journal_goes_back_in_steps_and_no_further_than_its_pass(own, hybrid):
    text = words(30)
    expected = one_by_one(hybrid, text)
    with opened(hybrid, snapshots=4) as model:
        model.read(text[:5])
        model.checkpoint()
        model.decode(text[5:10], 1)
        model.decode(text[10:], 1)
        for asked, left in [(25, 25), (11, 11), (10, 5)]:
            model.rewind(asked)
            assert len(model.tokens) == left
        assert np.array_equal(model.decode(text[5:], 25), expected[5:])


@pytest.mark.parametrize("stock", [False, True])
def test_fit_counts_the_journal_or_the_snapshots(own, hybrid, stock):
    own.enabled.value = not stock
    footprint = Footprint(
        inspect_model(hybrid).shape, ModelSettings(hybrid, 0), 512, True, stock_kernels=stock
    )
    with opened(hybrid, snapshots=4) as model:
        logged = sum(map(float, re.findall(r"size = +([\d.]+) MiB \(", model.log)))
    # 31 guesses of 4 heads of 128, and a window of 3 and 32 tokens in 1,024 channels.
    journal = 0 if stock else 4 * (31 * 4 * (2 * 128 + 16) + 35 * 1024) / MIB
    assert footprint.place([])[HOST_ID].cache / MIB == pytest.approx(logged + journal, abs=0.02)


def test_a_stop_in_the_middle_of_a_pass_leaves_no_trace(own, hybrid):
    flag, text = flag_for_llama_cpp_alone(), words(40)
    with opened(hybrid, snapshots=4, stop_flag=flag) as model:
        model.checkpoints.plan({12: 2}, 0, 20, 0)
        model.read(text[:20])
        flag[0] = b"1"
        with pytest.raises(CancelledError):
            model.decode(text[20:25], 5)
        flag[0] = b"\0"
        assert len(model.tokens) == 12
        assert np.array_equal(model.decode(text[12:], 28), one_by_one(hybrid, text)[12:])


@pytest.mark.parametrize("layers", [2, 3], ids=["the DeltaNet stays", "the DeltaNet goes"])
def test_a_hybrid_that_is_partly_on_another_device_goes_back(own, hybrid, lender, layers):
    backends, text = [*devices.remote_backends(lender), *devices.local_backends()], words(60)
    settings = ModelSettings(hybrid, layers, devices=(backends[0].device.id,), split=(1.0,))
    with closing(LlamaModel(settings, 512, 1, backends, snapshots=4)) as model:
        assert model.free_rewind == 4
        assert np.abs(by_rounds(model, text) - one_by_one(hybrid, text)).max() < 0.05


@pytest.fixture(scope="module")
def lender():
    with lenders(1) as [address]:
        yield address
