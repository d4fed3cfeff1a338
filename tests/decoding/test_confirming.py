"""A draft that is too dear to guess token by token, as beside a mixture of experts, judges copies instead."""

import numpy as np
import pytest

from outrider.fit.estimate.curves import curves
from tests.support.simulation import fresh_text, peaked, simulate, writing

ANSWER = 400


def mixture(width):
    return 0.04 * curves()["cuda-moe"].cost(min(width, 32))


def dear_draft(width):
    return 0.012 + 0.00024 * (width - 1)


def quoting(prompt_length):
    """The answer quotes stretches of the prompt. The draft is sure within them, and wrong in between."""
    random, text = np.random.default_rng(0), fresh_text(prompt_length + ANSWER)
    quoted, place = set(), prompt_length
    while (place := place + 6) < len(text) - 20:
        length, start = random.integers(3, 14), random.integers(10, prompt_length - 14)
        text[place : place + length] = text[start : start + length]
        quoted.update(range(place + 1, place := place + length))
    decoder = writing(text, mixture, lambda _: 1.0, dear_draft, jitter=0)
    decoder.draft.model.logits = lambda places: np.array(
        [
            peaked(text[each]) if each in quoted else peaked(0, 2) + peaked(text[each % len(text)], 1)
            for each in places
        ]
    )
    return text, decoder


def answered(prompt_length, speculation="auto", read_ahead=False, free_rewind=512):
    text, decoder = quoting(prompt_length)
    decoder.draft.model.free_rewind = free_rewind
    if read_ahead:
        decoder.read_ahead(text[:prompt_length])
    outcome = simulate(decoder, text[:prompt_length], ANSWER, speculation)
    assert outcome.tokens == text[prompt_length:]
    return outcome


@pytest.mark.parametrize(("prompt_length", "read_ahead"), [(100, False), (2000, True)])
def test_it_beats_copies_alone(prompt_length, read_ahead):
    outcome = answered(prompt_length, read_ahead=read_ahead)
    assert outcome.seconds < 0.95 * answered(prompt_length, "copy").seconds


def test_only_a_long_answer_reads_a_long_prompt_for_that():
    steps = answered(400).steps
    first = next(index for index, step in enumerate(steps) if step.proposal.draft_seconds > mixture(1))
    assert 150 < sum(len(step.tokens) for step in steps[:first]) < 300


def test_a_draft_that_cannot_go_back_is_not_asked_to():
    outcome = answered(100, free_rewind=0)
    assert outcome.seconds < 1.02 * answered(100, "copy").seconds
