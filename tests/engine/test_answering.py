"""When an answer's rounds are sent, on a card that verifies while the processor is free."""

from types import SimpleNamespace

import pytest

from outrider.engine.child import answering
from outrider.engine.requests import Generate
from outrider.errors import OutriderError
from outrider.prompting.builder import BuiltPrompt
from outrider.prompting.message import Prompt
from outrider.records import Round
from tests.support.simulation import GREEDY, fresh_text, writing

TEXT = fresh_text(50)
VOCABULARY = SimpleNamespace(end_tokens=(), end_texts=(), adds_space=False, piece=lambda _: b"a")


def write(decoder, sent):
    """Notes each round's tokens, and how many passes had begun when it was sent."""
    widths = decoder.main.model.widths
    widths.clear()

    def emit(event):
        if isinstance(event, Round):
            sent.append((*event.tokens, len(widths)))

    request = Generate(Prompt(()), GREEDY, "off", 4)
    return answering.write_answer(request, BuiltPrompt(TEXT[:10], 0, False), 0, decoder, VOCABULARY, (), emit)


@pytest.mark.parametrize(
    ("offloaded", "seconds", "passes"),
    [(True, 0.02, [1, 3, 4, 4]), (True, 0.5, [1, 2, 3, 4]), (False, 0.02, [1, 2, 3, 4])],
)
def test_a_round_waits_only_for_a_quick_card_and_the_first_never_does(offloaded, seconds, passes):
    decoder, sent = writing(TEXT, lambda _: seconds), []
    decoder.main.model.offloaded = offloaded
    write(decoder, sent)
    assert sent == list(zip(TEXT[10:14], passes, strict=True))


def test_a_pass_that_fails_loses_no_round_before_it():
    decoder, sent = writing(TEXT, lambda _: 0.02), []
    model = decoder.main.model

    def cost(_):
        if len(model.tokens) == 11:
            raise OutriderError("The card fell off the bus.")
        return 0.02

    model.offloaded, model.cost = True, cost
    with pytest.raises(OutriderError, match="bus"):
        write(decoder, sent)
    assert [token for token, _ in sent] == TEXT[10:12]
