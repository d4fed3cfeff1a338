"""A guesser's output matrix, cut down to the likely rows."""

import gguf
import numpy as np
import pytest

from outrider.decoding.sampling import Sampler
from outrider.runtime.shortlist import AdaptiveShortlist
from outrider.settings import Sampling
from tests.support.runtime import opened, paced_decoder, paced_draft, tokens_of
from tests.support.simulation import FakeClock
from tests.support.tiny import FIRST_WORD, write_tiny

NO_CHANCE = -1e4


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    path = tmp_path_factory.mktemp("shortlist") / "wordy.gguf"
    write_tiny(path, width=256, extra_words=[f"word{each}" for each in range(3000)])
    [output] = [each.data for each in gguf.GGUFReader(path, "r+").tensors if each.name == "output.weight"]
    output[:] = np.random.default_rng(0).normal(size=output.shape)
    output.flush()
    return path


@pytest.mark.parametrize(("prefix", "count", "rows"), [(96, 0, 1), (101, 37, 1), (1, 2500, 5)])
def test_listed_rows_keep_their_bits_and_the_rest_have_no_chance(own, wordy, prefix, count, rows):
    text = list(range(FIRST_WORD, FIRST_WORD + 5))
    with opened(wordy) as model:
        whole, size = model.decode(text, rows).copy(), model.vocabulary_size
        others = np.random.default_rng(0).choice(range(prefix, size), count, replace=False)
        listed = np.isin(range(size), [*range(prefix), *others])
        model.kernels.shortlist(size, prefix, others)
        model.rewind(0)
        assert np.array_equal(model.decode(text, rows), np.where(listed, whole, NO_CHANCE))


def listed(model):
    model.rewind(0)
    return model.decode([FIRST_WORD], 1)[0] != NO_CHANCE


def favouring(tokens, size):
    logits = np.zeros(size, np.float32)
    logits[tokens] = 1
    return logits


def test_it_lists_the_first_tokens_the_text_and_for_a_while_the_favourites(own, wordy):
    with opened(wordy) as model:
        size, text = model.vocabulary_size, [2000, *list(range(100)) * 3]
        shortlist = AdaptiveShortlist(model.kernels, size)
        assert listed(model).all()
        shortlist.update(text, favouring([2100], size))
        assert listed(model)[[*range(100), 2000, 2100, size - 1]].all()
        assert not listed(model)[[2001, 2101]].any()
        shortlist.update(text + [5] * 300, favouring([], size))
        assert listed(model)[[2000, 2100]].tolist() == [True, False]
        shortlist.clear()
        assert listed(model).all()


def test_it_grows_when_the_text_leaves_it_and_shrinks_again(own, wordy):
    with opened(wordy) as model:
        size, text, shares = model.vocabulary_size, [], []
        shortlist = AdaptiveShortlist(model.kernels, size)
        for more in ([5] * 300, range(size - 900, size - 513, 10), [5] * 300):
            text += more
            shortlist.update(text, favouring([], size))
            shares.append(listed(model).mean())
    assert shares[0] < 0.5 and shares[1] > 0.99 and shares[2] < 0.5


def test_an_answer_keeps_the_drafts_list_up_and_is_not_changed_by_it(own, wordy):
    prompt, clock = list(range(FIRST_WORD, FIRST_WORD + 20)), FakeClock()
    with opened(wordy) as main, opened(wordy) as draft:
        timed = paced_draft(draft, main, clock)
        timed.drafter.shortlist = AdaptiveShortlist(draft.kernels, draft.vocabulary_size)
        decoder = paced_decoder(main, timed, clock)
        steps, plain = (
            list(decoder.answer(prompt, Sampler(Sampling(), 1), each, (), 8)) for each in (3, "off")
        )
        assert tokens_of(steps) == tokens_of(plain)
        assert listed(draft)[tokens_of(steps)].all() and not listed(draft).all()
        assert listed(main).all()
