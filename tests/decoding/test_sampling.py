import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.decoding.noise import gumbel_noise
from outrider.decoding.sampling import Sampler, top_ids
from outrider.errors import OutriderError
from outrider.settings import Sampling

LOGITS = (np.random.default_rng(0).normal(size=300) * 2).astype(np.float32)
DRAWS = 6000


def filtered_distribution(logits, sampling):
    """The textbook way, to check the fast one against."""
    order = np.argsort(-logits)[: sampling.top_k or None]
    chances = np.exp(logits[order].astype(float))
    chances /= chances.sum()
    order = order[(np.cumsum(chances) - chances < sampling.top_p) & (chances >= sampling.min_p * chances[0])]
    result = np.zeros(len(logits))
    result[order] = np.exp(logits[order].astype(float) / sampling.temperature)
    return result / result.sum()


def fits(picks, distribution):
    """Pearson's chi-squared test at about one in a thousand, with the rare tokens pooled."""
    counts, expected = np.bincount(picks, minlength=len(distribution)), distribution * len(picks)
    if counts[expected == 0].any():
        return False
    bins = np.where(expected >= 5, np.arange(len(expected)), len(expected))
    counts, expected = np.bincount(bins, counts), np.bincount(bins, expected)
    used = expected > 0
    freedom = used.sum() - 1
    return ((counts - expected)[used] ** 2 / expected[used]).sum() < freedom + 4 * np.sqrt(2 * freedom)


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(),
        Sampling(temperature=1.5, top_k=10, top_p=1, min_p=0),
        Sampling(temperature=0.6, top_k=0, top_p=0.6, min_p=0.01),
        Sampling(temperature=1, top_k=0, top_p=1, min_p=0.2),
        Sampling(temperature=1, top_k=0, top_p=1, min_p=0),
    ],
)
def test_picks_follow_the_filtered_distribution_over_seeds_and_over_positions(sampling):
    distribution, one_seed = filtered_distribution(LOGITS, sampling), Sampler(sampling, 7)
    assert fits([Sampler(sampling, seed).pick(LOGITS, [1]) for seed in range(DRAWS)], distribution)
    assert fits([one_seed.pick(LOGITS, range(position)) for position in range(DRAWS)], distribution)


def test_the_statistical_test_notices_a_wrong_temperature():
    picks = [Sampler(Sampling(temperature=0.95), seed).pick(LOGITS, []) for seed in range(DRAWS)]
    assert not fits(picks, filtered_distribution(LOGITS, Sampling()))


@pytest.mark.parametrize("temperature", [0, 1e-30, 0.8])
def test_a_draft_with_the_same_logits_guesses_the_pick(temperature):
    sampler = Sampler(Sampling(temperature=temperature), 3)
    for position in range(200):
        token = sampler.pick(LOGITS, range(position))
        tokens, shares = sampler.ranking(LOGITS, range(position), 4)
        assert tokens[0] == token and len(set(tokens)) == 4 and 0 < sum(shares) <= 1


def test_a_guess_that_won_by_luck_is_less_sure_than_one_that_won_on_merit():
    sampler, logits = Sampler(Sampling(temperature=1, top_p=1), 3), np.array([2, 0], np.float32)
    for position in range(200):
        scores = sampler.candidates(logits, range(position))[1]
        lead = 1 / np.exp(scores - scores.max()).sum()
        (token, _), (share, _) = sampler.ranking(logits, range(position), 2)
        if lead < 0.8:
            assert (share > lead) == (token == 0)


@pytest.mark.parametrize(("top_p", "min_p"), [(1, 0), (0.95, 0), (0.5, 0), (1, 0.003)])
def test_with_no_top_k_the_pick_is_that_of_noise_on_every_survivor(top_p, min_p):
    logits = np.random.default_rng(1).normal(size=40_000).astype(np.float32) * 1.5
    sampling = Sampling(temperature=1.2, top_k=0, top_p=top_p, min_p=min_p)
    ids, sampler = filtered_distribution(logits, sampling).nonzero()[0], Sampler(sampling, 9)
    picks = [sampler.pick(logits, range(position)) for position in range(100)]
    assert picks == [ids[(logits[ids] + 1.2 * gumbel_noise(9, each, ids)).argmax()] for each in range(100)]
    assert len(set(picks) - set(top_ids(logits, 128))) > 20


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(temperature=0), Sampling(top_k=0)])
@pytest.mark.parametrize("size", [300, 40_000])
def test_logits_that_are_not_numbers_end_an_answer_only_if_they_are_the_main_models(sampling, size):
    sampler, logits = Sampler(sampling, 0), np.full(size, np.nan, np.float32)
    with pytest.raises(OutriderError, match="not a number"):
        sampler.pick(logits, [])
    assert sampler.ranking(logits, [], 4) == ([0], [0.0])


def test_the_penalty_covers_recent_tokens_of_either_sign_and_leaves_the_logits_alone():
    sampler = Sampler(Sampling(temperature=0, repeat_penalty=2), 0)
    positive, negative = np.array([4, 3, 0], np.float32), np.array([-1, -1.5, -9], np.float32)
    assert sampler.pick(positive, [0]) == sampler.pick(negative, [0, 99]) == 1
    assert sampler.pick(positive, [0] + [2] * 64) == 0
    assert positive.tolist() == [4, 3, 0]


@settings(max_examples=40, deadline=None)
@given(size=st.integers(1, 40_000), count=st.integers(1, 100), levels=st.sampled_from([3, 10**6]))
def test_top_ids_equal_a_full_sort(size, count, levels):
    logits = np.random.default_rng(size).integers(levels, size=size).astype(np.float32)
    logits[-1] = levels  # beyond the last whole block
    ids = top_ids(logits, count)
    assert logits[ids].tolist() == sorted(logits, reverse=True)[:count]
    assert len(set(ids)) == len(ids)
