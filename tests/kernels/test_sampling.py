"""The short cut in C, against the sampler in NumPy that defines a pick."""

from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from outrider.decoding import noise
from outrider.decoding import sampling as plain_sampling
from outrider.decoding.sampling import Sampler
from outrider.errors import OutriderError
from outrider.runtime.kernels import plugin
from outrider.runtime.kernels.sampling import Contest, mark_lucky, quick_sampler, weight_above
from outrider.settings import Sampling

SAMPLINGS = [
    Sampling(),
    Sampling(temperature=0),
    Sampling(temperature=0.7, top_k=20, top_p=0.8, min_p=0),
    Sampling(temperature=1.5, top_k=3, top_p=1, min_p=0.02),
    Sampling(temperature=1, top_k=0, top_p=0.9, min_p=0.01),
    Sampling(top_k=10**30, top_p=0, repeat_penalty=1.2),
]


def rows(size, count=150):
    """A few likely tokens anywhere in the row, its ragged end included, and many that are ruled out."""
    random = np.random.default_rng(size)
    for _ in range(count):
        row = random.standard_normal(size, np.float32)
        row[random.integers(size, size=size // 4)] = -np.inf
        row[[*random.integers(size, size=30), -1]] = 12 + random.exponential(1.5, 31)
        yield row


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("size", [100, 512, 1290, 5003])
def test_it_makes_most_picks_and_guesses_and_they_are_the_same(own, sampling, size):
    answered = []

    def watched(rules):
        contest = Contest(own, rules)
        return lambda *arguments: answered.append(contest(*arguments)) or answered[-1]

    plain, quick = Sampler(sampling, -(2**70)), Sampler(sampling, -(2**70), short_cut=watched)
    for position, row in enumerate(rows(size)):
        text = range(position)
        tokens, shares = quick.ranking(row, text, 4)
        assert quick.pick(row, text) == plain.pick(row, text) == tokens[0]
        assert len(set(tokens)) == len(tokens) <= 4 and shares[1:] == sorted(shares[1:], reverse=True)
        # Each leaves out another part of the tail, so their shares agree up to a factor.
        expected = dict(zip(*plain.ranking(row, text, 128), strict=True))
        scaled = [expected[token] * shares[0] / expected[tokens[0]] for token in tokens]
        assert shares == pytest.approx(scaled, rel=1e-4) and sum(shares) < 1.0001
    assert sum(map(bool, answered)) > len(answered) * (0.8 if sampling.top_p else 0.4) > 0


@pytest.mark.parametrize("size", [1, 5003, 40_000])
@pytest.mark.parametrize("least", [-20, 0.5, 6, 50])
def test_it_finds_the_same_lucky_tokens(own, size, least):
    expected = noise.lucky_ids(-(2**70), 9, size, least).tolist()
    assert noise.lucky_ids(-(2**70), 9, size, least, partial(mark_lucky, own)).tolist() == expected


@pytest.mark.parametrize("size", [1, 5003, 40_000])
@pytest.mark.parametrize("least", [-np.inf, 0.5, 50])
def test_both_weigh_the_tokens_above_a_logit(own, size, least):
    row = next(rows(size)) / 8
    expected = pytest.approx(np.exp(row[row > least].astype(float) - row.max()).sum(), rel=1e-5)
    assert plain_sampling.weight_above(row, row.max(), least) == expected
    assert weight_above(own, row, row.max(), least) == expected


@pytest.mark.parametrize(("tail", "picked"), [(-3.1, {0, 1}), (-4.5, {0, 1}), (-7, {0})])
def test_it_looks_further_down_where_that_decides_what_top_p_lets_in(own, tail, picked):
    row, sampling = np.full(1000, -30, np.float32), Sampling(temperature=2, top_k=40, top_p=0.8, min_p=0.05)
    row[:40] = 0, -2, *[tail] * 38
    plain, contest = Sampler(sampling, 1), Sampler(sampling, 1, short_cut=partial(Contest, own))._short_cut
    picks = [plain.pick(row, range(position)) for position in range(60)]
    assert set(picks) == picked
    assert [contest(row, position, 0)[0][0] for position in range(60)] == picks


@pytest.mark.parametrize("size", [1290, 40_000])
def test_top_p_cuts_equal_logits_at_the_same_token(own, size):
    row, sampling = np.full(size, -30, np.float32), Sampling(temperature=1, top_k=40, top_p=0.52)
    tied = np.sort(np.random.default_rng(size).choice(size, 10, replace=False))
    row[tied] = 0
    plain, contest = Sampler(sampling, 1), Sampler(sampling, 1, short_cut=partial(Contest, own))._short_cut
    picks = [plain.pick(row, range(position)) for position in range(60)]
    assert set(picks) == set(tied[:6])
    assert [contest(row, position, 0)[0][0] for position in range(60)] == picks


def test_a_refused_library_is_asked_for_once_an_answer(monkeypatch):
    installed = Mock(side_effect=plugin.NoKernelsError)
    monkeypatch.setattr(plugin, "installed", installed)
    sampling, flat = Sampling(top_k=0, top_p=0.9, min_p=0), np.random.default_rng(0).random(3000, np.float32)
    plain, quick = Sampler(sampling, 1), quick_sampler(sampling, 1)
    assert all(quick.pick(flat, range(each)) == plain.pick(flat, range(each)) for each in range(5))
    assert installed.call_count == 1


def test_flat_and_broken_logits_are_left_to_numpy(own):
    plain, quick = Sampler(Sampling(), 1), Sampler(Sampling(), 1, short_cut=partial(Contest, own))
    flat = np.random.default_rng(0).random(3000, np.float32)
    assert all(quick.pick(flat, range(each)) == plain.pick(flat, range(each)) for each in range(20))
    for value in (np.nan, np.inf, -np.inf):
        with pytest.raises(OutriderError, match="not a number"):
            quick.pick(np.full(3000, value, np.float32), [])
