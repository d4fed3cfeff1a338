"""When an answer's rounds are sent, on a card that verifies while the processor is free."""

import gc
from types import SimpleNamespace

import pytest

from outrider.decoding.model import ON_CARD, ON_CPU, SPILLED
from outrider.decoding.proposers import ngram
from outrider.engine.child import answering
from outrider.engine.requests import Generate
from outrider.errors import OutriderError
from outrider.prompting.builder import BuiltPrompt
from outrider.prompting.message import Prompt
from outrider.prompting.segments import Segments
from outrider.records import Round
from tests.support.simulation import GREEDY, fresh_text, writing

TEXT = fresh_text(150) * 3
VOCABULARY = SimpleNamespace(end_tokens=(), end_texts=(), adds_space=False, piece=lambda _: b"a")


def write(decoder, sent, speculation="off", tokens=4, stop=()):
    """Notes each round's tokens, and how many passes had begun when it was sent."""
    widths = decoder.main.widths
    widths.clear()

    def emit(event):
        if isinstance(event, Round):
            sent.append((*event.tokens, len(widths)))

    request = Generate(Prompt(()), GREEDY, speculation, tokens, stop=stop)
    return answering.write_answer(
        request, BuiltPrompt(Segments((TEXT[:10],)), 0, False), 0, decoder, VOCABULARY, (), emit
    )


@pytest.mark.parametrize(
    ("traits", "seconds", "passes"),
    [
        (ON_CARD, 0.02, [1, 3, 4, 4]),
        (ON_CARD, 0.5, [1, 2, 3, 4]),
        (ON_CPU, 0.02, [1, 2, 3, 4]),
        (SPILLED, 0.02, [1, 2, 3, 4]),
    ],
)
def test_a_round_waits_only_for_a_quick_card_and_the_first_never_does(traits, seconds, passes):
    decoder, sent = writing(TEXT, lambda _: seconds), []
    decoder.main.traits = traits
    write(decoder, sent)
    assert sent == list(zip(TEXT[10:14], passes, strict=True))


def test_a_pass_that_fails_loses_no_round_before_it():
    decoder, sent = writing(TEXT, lambda _: 0.02), []
    model = decoder.main

    def cost(_):
        if len(model.tokens) == 11:
            raise OutriderError("The card fell off the bus.")
        return 0.02

    model.traits, model.cost = ON_CARD, cost
    with pytest.raises(OutriderError, match="bus"):
        write(decoder, sent)
    assert [token for token, _ in sent] == TEXT[10:12]
    assert gc.isenabled()


def test_a_stop_string_spares_a_card_the_next_pass():
    decoder, sent = writing(TEXT, lambda _: 0.02), []
    decoder.main.traits = ON_CARD
    assert write(decoder, sent, tokens=9, stop=("aaa",)).stop == "end"
    assert len(sent) == len(decoder.main.widths) == 3


def test_the_first_token_does_not_wait_for_the_prompt_to_be_indexed(monkeypatch):
    decoder, sent, rounds_before = writing(TEXT, lambda _: 0.02), [], []
    index = ngram.NgramIndex
    monkeypatch.setattr(ngram, "NgramIndex", lambda text: rounds_before.append(len(sent)) or index(text))
    write(decoder, sent, "copy")
    assert rounds_before == [1]


def test_an_answer_leaves_no_cycles_behind_its_rounds():
    """Nothing collects them while it is written."""

    def left(tokens):
        decoder = writing(TEXT, lambda width: 0.04 + width / 3000, lambda _: 0.6)
        decoder.main.traits = ON_CARD
        found = []

        def count(_, facts):
            found.append(facts["collected"])

        gc.collect()
        gc.callbacks.append(count)
        try:
            assert write(decoder, [], "auto", tokens).accepted > tokens / 3
            gc.collect()
        finally:
            gc.callbacks.remove(count)
        return sum(found)

    assert left(400) < left(20) + 20
