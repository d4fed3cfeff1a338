"""Whole models on our kernels."""

from contextlib import closing

import numpy as np
import pytest

from outrider.runtime.devices import local_backends
from outrider.runtime.model import LlamaModel
from outrider.settings import ModelSettings, Sampling
from tests.support.runtime import opened, steps_of, tokens_of
from tests.support.tiny import ARCHITECTURES, FIRST_WORD, VOCABULARY_SIZE, write_tiny


def logits(path, tokens, skipped, width, threads, kv_type="f16"):
    """After each token but the first `skipped`, which are read as a prompt."""
    with closing(LlamaModel(ModelSettings(path, 0, kv_type), 1024, threads, local_backends())) as model:
        model.read(tokens[:skipped])
        passes = (tokens[start : start + width] for start in range(skipped, len(tokens), width))
        return np.concatenate([model.decode(each, len(each)).copy() for each in passes])


@pytest.mark.parametrize(("kv_type", "depth"), [("f16", 30), ("f16", 525), ("q8_0", 50)])
def test_the_real_model_has_the_same_bits_at_every_width(own, smollm2_q4_0, kv_type, depth):
    tokens, before = np.random.default_rng(0).integers(20, 9000, depth).tolist(), own.inexact_nodes.value
    alone = logits(smollm2_q4_0, tokens, depth - 18, 1, 1, kv_type)
    assert len({row.tobytes() for row in alone}) == 18
    # Where the prompt ends changes too, so these tokens' keys were made in passes of other widths.
    for width, threads, earlier in [(4, 2, 3), (29, 3, 11)][depth > 100 :]:
        wide = logits(smollm2_q4_0, tokens, depth - 18 - earlier, width, threads, kv_type)
        assert np.array_equal(wide[earlier:], alone)
    assert own.inexact_nodes.value == before


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "qwen3moe"])
def test_every_kind_of_model_gives_llama_cpps_logits(own, tmp_path, architecture):
    path = write_tiny(tmp_path / "tiny.gguf", architecture, width=256)
    tokens = np.random.default_rng(1).integers(FIRST_WORD, VOCABULARY_SIZE, 150).tolist()
    ours = logits(path, tokens, 130, 5, 2)
    own.enabled.value = False
    theirs = logits(path, tokens, 130, 5, 1)
    assert 0 < np.abs(ours - theirs).max() < 0.01 * np.abs(theirs).max()


def test_a_mixture_has_the_same_bits_at_every_width(own, tmp_path):
    path, before = write_tiny(tmp_path / "tiny.gguf", "qwen3moe", width=256), own.inexact_nodes.value
    tokens = np.random.default_rng(2).integers(FIRST_WORD, VOCABULARY_SIZE, 60).tolist()
    assert np.array_equal(logits(path, tokens, 20, 1, 1), logits(path, tokens, 20, 13, 3))
    assert own.inexact_nodes.value == before


def test_a_window_that_wraps_has_the_same_bits_with_guesses(own, tmp_path):
    paths = [write_tiny(tmp_path / f"{seed}.gguf", "gemma3", seed=seed) for seed in (0, 1)]
    prompt = np.random.default_rng(3).integers(FIRST_WORD, VOCABULARY_SIZE, 761).tolist()
    with opened(paths[0], 2048) as main, opened(paths[1], 2048) as draft:
        assert f"SWA KV cache, size = {main.traits.ring} cells" in main.log and main.traits.ring == 768
        outcomes = []
        for speculation in ("off", 9):
            main.rewind(0)
            tokens = tokens_of(steps_of(main, draft, prompt, 20, speculation, Sampling(seed=1)))
            outcomes.append((tokens, main.decode(tokens[-1:], 1).tobytes()))
    assert outcomes[0] == outcomes[1]


def test_weights_stay_mapped_and_are_not_repacked(own, smollm2_q4_0):
    with closing(LlamaModel(ModelSettings(smollm2_q4_0, 0), 256, 1, local_backends())) as model:
        assert [line.split()[1] for line in model.log.splitlines() if "model buffer" in line] == [
            "CPU_Mapped"
        ]
