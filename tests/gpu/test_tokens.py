"""On a card, every kind of cache gives the CPU's tokens. A set pace makes Auto guess on any device."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from outrider.decoding.model import ON_CARD
from outrider.runtime.devices import local_backends
from outrider.runtime.kernels import choice
from outrider.runtime.model import LlamaModel
from outrider.service.doctor.check import write_draft
from outrider.settings import MAIN_REWIND_SNAPSHOTS, ModelSettings
from tests.support.gpu import COUNT, SEEDS
from tests.support.runtime import opened, steps_of, tokens_of

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]


@pytest.fixture
def own_kernels():
    choice.use("own", 1, 0)
    yield
    choice.use("stock", 1, 0)


@contextmanager
def on_card(card, path, layers, **options):
    settings = ModelSettings(path, layers, devices=(card.id,))
    with closing(LlamaModel(settings, 1024, 1, local_backends(), **options)) as model:
        assert (model.placements[0].device_id, model.placements[0].layers) == (card.id, layers)
        yield model


@pytest.fixture(params=[3, 2], ids=["full", "partial"])
def loaded(request, architecture, card, case, own_kernels):
    each, options = case(architecture), {"snapshots": MAIN_REWIND_SNAPSHOTS, "branches": ON_CARD.branches}
    with on_card(card, each.main, request.param, **options) as main, on_card(card, each.draft, 3) as draft:
        yield main, draft, each


@pytest.mark.parametrize("architecture", SEEDS)
def test_guesses_leave_the_tokens_alone(loaded):
    main, draft, case = loaded
    assert tokens_of(steps_of(main, draft, case.prompt, COUNT, "off")) == case.tokens
    for speculation in (1, 3, 11, "auto"):  # 11 is past a hybrid's snapshots, and past the narrow kernels
        steps = list(steps_of(main, draft, case.prompt, COUNT, speculation))
        assert tokens_of(steps) == case.tokens, speculation
        kept, checked = sum(len(each.accepted) for each in steps), sum(len(each.origins) for each in steps)
        assert 0 < kept < checked, speculation


@pytest.mark.parametrize("architecture", ["llama", "qwen3moe"])
def test_an_answer_goes_on_from_a_leaf(loaded):
    main, draft, case = loaded
    steps = list(steps_of(main, draft, case.prompt, COUNT, "auto"))
    assert tokens_of(steps) == case.tokens
    assert any(step.accepted != list(range(len(step.accepted))) for step in steps[:-1])


@pytest.mark.parametrize("architecture", SEEDS)
def test_a_saved_cache_comes_back(loaded):
    main, draft, case = loaded
    begun = case.prompt + tokens_of(steps_of(main, draft, case.prompt, 10, "auto"))
    saved = main.save()
    list(steps_of(main, draft, case.prompt[::-1], 5, 3))
    main.restore(saved)
    assert main.reusable(begun) == len(begun) - 1
    assert tokens_of(steps_of(main, draft, begun, COUNT - 10, "auto")) == case.tokens[10:]


@pytest.mark.parametrize("layers", [3, 2])
@pytest.mark.parametrize("kind", ["quantised", "gemma3"])
def test_a_long_prompt_gives_nearly_the_cpus_logits(engine, card, case, own_kernels, tmp_path, kind, layers):
    """It takes several passes, wraps a sliding window's ring, and brings the CPU's weights to the card."""
    if kind == "quantised":
        write_draft(engine, path := tmp_path / "quantised.gguf")
    else:
        path = case(kind).main
    prompt = case("llama").prompt * 10
    with opened(path) as host, on_card(card, path, layers) as model:
        expected, found = (
            np.vstack([each.read(prompt).copy(), each.decode(prompt[:4], 4)]) for each in (host, model)
        )
    # Each back end rounds a quantised product's inputs in its own way: two on the CPU differ by 0.016.
    assert (found - expected).std() < (0.04 if kind == "quantised" else 0.01) * expected.std()
