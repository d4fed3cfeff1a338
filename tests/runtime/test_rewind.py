"""Every kind of cache, as main and as draft, against a fresh context."""

from itertools import islice

import numpy as np
import pytest

from outrider.errors import CancelledError, InputError
from outrider.settings import MAIN_REWIND_SNAPSHOTS, Sampling
from tests.support.runtime import opened, steps_of, tokens_of
from tests.support.stopping import flag_for_llama_cpp_alone
from tests.support.tiny import ARCHITECTURES, FIRST_WORD, VOCABULARY_SIZE, write_tiny

CONTEXT = 2048
ROUNDING = 0.05  # a wrong cache moves these logits by whole units
SAMPLED = Sampling(seed=5)


def words(count, seed):
    return np.random.default_rng(seed).integers(FIRST_WORD, VOCABULARY_SIZE, count).tolist()


class Audited:
    """Compares every few passes with a context that has never been rewound."""

    def __init__(self, model, fresh):
        self._model, self._fresh = model, fresh
        self.passes = self.audits = self.decoded = 0

    def __getattr__(self, name):
        return getattr(self._model, name)

    def submit(self, tokens, *more):
        self._model.submit(tokens, *more)
        self._count(tokens, self._model.wait()[-1])

    def read(self, tokens, *arguments, **options):
        row = self._model.read(tokens, *arguments, **options)
        self._count(tokens, row)
        return row

    def _count(self, tokens, row):
        self.passes += 1
        self.decoded += len(tokens)
        if len(tokens) > 40 or self.passes % 61 == 1:
            self._audit(row)

    def _audit(self, row):
        self._fresh.rewind(0)
        assert np.abs(row - self._fresh.read(self._model.tokens)).max() < ROUNDING
        self.audits += 1


@pytest.fixture(scope="module", params=ARCHITECTURES)
def paths(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return [write_tiny(folder / f"{noise}.gguf", request.param, noise=noise) for noise in (0.0, 0.1)]


@pytest.fixture
def pair(paths):
    with (
        opened(paths[0], CONTEXT, snapshots=MAIN_REWIND_SNAPSHOTS) as main,
        opened(paths[0], CONTEXT) as fresh_main,
        opened(paths[1], CONTEXT) as draft,
        opened(paths[1], CONTEXT) as fresh_draft,
    ):
        yield Audited(main, fresh_main), Audited(draft, fresh_draft)


@pytest.mark.parametrize("speculation", [3, 7, "auto"])
def test_rejection_stop_regenerate_edit_and_switch(pair, speculation):
    def answer(prompt, count, rounds=None):
        for model in pair:
            model.passes = 0  # the first pass after each change is audited
        steps = list(islice(steps_of(*pair, prompt, count, speculation, SAMPLED), rounds))
        assert any(len(step.accepted) < len(step.proposal.tokens) for step in steps)
        return tokens_of(steps)

    first = words(60, 1)
    chat = first + answer(first, 820)  # long enough for the sliding window's ring to wrap
    assert all(model.decoded < 12 * len(chat) for model in pair), "rejections must not re-read the chat"
    chat += words(10, 2)
    stopped = answer(chat, 500, rounds=12)
    assert answer(chat, len(stopped)) == stopped  # regenerate
    answer(chat[:100] + words(10, 3), 40)  # edit an early turn
    answer(words(50, 4), 40)  # another chat
    assert answer(first, 40) == chat[60:100]
    assert all(model.audits >= 8 for model in pair)


def test_regenerate_does_not_read_the_prompt_again(pair):
    prompt = words(300, 1)
    pair[0].checkpoints.plan({292: 2}, 0, 300, 0)
    before = tokens_of(steps_of(*pair, prompt, 50, 3))
    pair[0].decoded = 0
    assert tokens_of(steps_of(*pair, prompt, 1, 3)) == before[:1]
    assert pair[0].decoded <= 8


def test_a_pass_that_is_cut_short_leaves_a_sound_cache(paths):
    flag, text = flag_for_llama_cpp_alone(), words(100, 1)
    with opened(paths[0], stop_flag=flag) as model, opened(paths[0]) as fresh:
        model.checkpoints.plan({42: 2}, 0, 50, 0)
        model.read(text[:50])
        flag[0] = b"1"
        with pytest.raises(CancelledError):
            model.read(text[50:])
        flag[0] = b"\0"
        assert len(model.tokens) <= 50
        assert np.abs(model.read(text[len(model.tokens) :]) - fresh.read(text)).max() < ROUNDING


def test_a_quantised_cache_loads_only_where_the_heads_allow_it(tmp_path):
    with opened(write_tiny(tmp_path / "wide.gguf"), kv_type="q8_0") as model:
        assert np.isfinite(model.read(words(5, 1))).all()
    with pytest.raises(InputError, match=r"cannot use a q8_0 cache. Use f16"):
        opened(write_tiny(tmp_path / "narrow.gguf", width=32), kv_type="q8_0")


def test_random_trees_equal_their_paths_read_afresh(paths):
    random = np.random.default_rng(0)
    with opened(paths[0], 256, branches=8) as model, opened(paths[0]) as fresh:
        if paths[0].parent.name.rstrip("0123456789") != "llama":
            assert model.traits.branches == 1
            return
        model.read(words(20, 1))
        for number in range(50):
            parents = [int(random.integers(max(-1, node - 4), node)) for node in range(9)]
            (last, *tokens), node, path = words(10, number), int(random.integers(-1, 9)), []
            row = model.decode([last, *tokens], 10, parents)[node + 1].copy()
            while node >= 0:
                path, node = [node, *path], parents[node]
            model.keep(path)
            fresh.rewind(0)
            assert np.abs(row - fresh.read(model.tokens)).max() < ROUNDING
            model.rewind(len(model.tokens) - number % 2)


def test_branches_leave_the_attention_of_a_plain_step_alone(tiny_main):
    with opened(tiny_main, branches=8) as model:
        assert model.traits.branches == 8 and "disabling kv_rows" in model.log
