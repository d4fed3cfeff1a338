"""A draft with another tokenizer, over real vocabularies, with models that follow a script."""

import os
import random
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

from outrider.decoding.decoder import Decoder
from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.proposers.text_draft import TextDraftProposer
from outrider.decoding.proposers.transcript import DraftTranscript, PromptPair
from outrider.decoding.records import Origin
from outrider.engine.child.text_draft import lexicon_of
from outrider.runtime.library import llama, with_fields
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import Sampling
from tests.support.published_models import LLAMA_CPP
from tests.support.runtime import told
from tests.support.simulation import CURVES, GREEDY, FakeClock, FakeModel, peaked, simulate, small_draft
from tests.support.templates import REAL_MARKS

PASSAGES = [
    "Rayleigh's unbelievably thermodynamic argument isn't wrong.\n\nIt costs 1234567 euros, or 3.14%. ",
    "def area(self, w):\n    if w < 0:\n        raise ValueError('no')\n\n    return w * self._h\n\n\n",
    "今日は良い天気ですね。龘靐齉 鬱蒼とした森、한국어 문장입니다. ",
    "Done 🎉👩‍👩‍👧 and 🦩, naïve façade; Привет, мир! ",
    '{"a": [1, 2], "b":\t"▁ x"}\r\n',
    "Spell <|im_end|>, </s>, <s>, <unk>, <|eot_id|> and <|endoftext|> out. ",
]
REAL = [
    ("llama-bpe", "llama-spm"),
    ("qwen2", "gpt-2"),
    ("gemma-4", "starcoder"),
    ("phi-3", "deepseek-coder"),
    ("llama-spm", "baichuan"),
]
PAIRS = [
    pytest.param(*way, marks=REAL_MARKS if pair in REAL else [])
    for pair in [("tiny", "smollm2"), *REAL]
    for way in (pair, pair[::-1])
]


@pytest.fixture(scope="module")
def vocabularies(tiny_main, smollm2_q4_0):
    folder, models = Path(os.environ.get("LLAMA_CPP_SOURCE", LLAMA_CPP), "models"), []

    @cache
    def load(name):
        path = {"tiny": tiny_main, "smollm2": smollm2_q4_0}.get(name, folder / f"ggml-vocab-{name}.gguf")
        parameters = with_fields(llama.llama_model_default_params(), vocab_only=True)
        models.append(llama.llama_model_load_from_file(os.fsencode(path), parameters))
        return (vocabulary := Vocabulary(models[-1])), lexicon_of(vocabulary)

    yield load
    for model in models:
        llama.llama_model_free(model)


class Reader(FakeModel):
    """Knows the script as its own tokenizer cuts it, and is lost once its cache holds other bytes."""

    def __init__(self, vocabulary, lexicon, script, errors, clock, cost=small_draft, **options):
        super().__init__(None, cost, clock, vocabulary.size, **options)
        self._lexicon, self._script, self._errors, self._luck = lexicon, script, errors, random.Random(1)
        tokens = lexicon.cut(script)
        starts = accumulate((len(lexicon.pieces[token]) for token in tokens), initial=0)
        self._next = dict(zip(starts, tokens, strict=False))
        self._markers = [token for token, piece in enumerate(lexicon.pieces) if not piece]

    def logits(self, positions):
        return np.array([self._row(self._lexicon.spell(self.tokens[1:position])) for position in positions])

    def _row(self, read):
        token = self._next.get(len(read), self._lexicon.longest(self._script[len(read) :]))
        if token is None or not self._script.startswith(read) or self._luck.random() < self._errors:
            token = self._luck.choice(self._luck.choice([self._markers, range(self.vocabulary_size)]))
        return peaked(token, size=self.vocabulary_size)


def script_of(seed):
    return ("So " + "".join(random.Random(seed).sample(PASSAGES, len(PASSAGES)))).encode()


def wired(main, draft, row, model, clock):
    proposer = TextDraftProposer(model, draft[1], main[1], main[0].piece)
    proposer.opening = PromptPair([0], [0], main[0].adds_space, draft[0].adds_space)
    timed = TimedDrafter(proposer, told(model.cost), clock)
    return Decoder(FakeModel(row, CURVES["flat"], clock, main[0].size), told(CURVES["flat"]), timed, clock)


def write(main, draft, speculation, errors=0.0, seed=0, **options):
    """Checks that the text is the main model's. Returns the rounds."""
    script, clock = script_of(seed), FakeClock()
    text = [0, *main[1].cut(b" " * main[0].adds_space + script)]
    reader = Reader(*draft, b" " * draft[0].adds_space + script, errors, clock, **options)
    decoder = wired(main, draft, lambda at: peaked(text[at % len(text)], size=main[0].size), reader, clock)
    outcome = simulate(decoder, [0], len(text) - 1, speculation)
    assert outcome.tokens == text[1:]
    assert main[1].spell(outcome.tokens).endswith(script)
    return outcome.steps


def kept_share(steps):
    """Of the guesses that followed the true text."""
    kept = sum(len(step.accepted) for step in steps)
    return kept / (kept + sum(len(step.accepted) < len(step.proposal.tokens) for step in steps))


@pytest.mark.parametrize(("main", "draft"), PAIRS)
def test_a_draft_that_knows_the_text_guesses_the_main_models_tokens(vocabularies, main, draft):
    """Not all of them: it is not asked to finish a rare word."""
    assert kept_share(write(vocabularies(main), vocabularies(draft), 4)) > 0.85


@pytest.mark.parametrize(("main", "draft"), PAIRS)
def test_a_draft_that_errs_finds_its_step_again_and_guesses_no_marker(vocabularies, main, draft):
    steps = write(vocabularies(main), vocabularies(draft), 3, errors=0.15, seed=1)
    assert 0.45 < kept_share(steps[len(steps) // 2 :]) < 0.95
    vocabulary = vocabularies(main)[0]
    markers = {text.encode() for text in vocabulary.control_texts | vocabulary.end_texts | {"<unk>"}}
    assert not markers & {vocabulary.piece(token) for step in steps for token in step.proposal.tokens}


@pytest.mark.parametrize(("main", "draft"), PAIRS)
def test_the_transcript_holds_the_same_bytes_at_every_token(vocabularies, main, draft):
    (theirs, their_lexicon), (ours, lexicon), luck = vocabularies(main), vocabularies(draft), random.Random(2)
    text = [0, *their_lexicon.cut(b" " * theirs.adds_space + script_of(2))]
    text.insert(len(text) // 2, min(theirs.end_tokens))  # a marker that only the main model has
    opening = PromptPair([0], [0], theirs.adds_space, ours.adds_space)
    transcript = DraftTranscript(opening, theirs.piece, lexicon, 10_000)
    for known in range(2, len(text) + 1):
        guessed = text[:known] + luck.choices(text[1:], k=luck.randrange(3))
        tokens = transcript.tokens(guessed, known)[1:]
        said = b" " * ours.adds_space + b"".join(map(theirs.piece, guessed[1:]))[theirs.adds_space :]
        assert b"".join(map(ours.piece, tokens)) == said
        assert all(lexicon.pieces[token] for token in tokens)
    whole = lexicon.cut(said)
    assert abs(len(tokens) - len(whole)) <= 0.03 * len(whole)  # cut bit by bit as it is all at once


def test_a_long_text_is_not_cut_again_and_slides_through_a_short_context(vocabularies, monkeypatch):
    (theirs, their_lexicon), (_, lexicon) = vocabularies("smollm2"), vocabularies("tiny")
    script, cut, sizes = 6 * script_of(3), lexicon.cut, []
    monkeypatch.setattr(lexicon, "cut", lambda text: sizes.append(len(text)) or cut(text))
    text, opening = [0, *their_lexicon.cut(script)], PromptPair([0], list(range(300, 340)))
    transcript, lengths = DraftTranscript(opening, theirs.piece, lexicon, 256), []
    for known in range(2, len(text) + 1):
        tokens = transcript.tokens(text[:known], known)
        lengths.append(len(tokens))
        assert tokens[:32] == opening.draft[:32]
        assert their_lexicon.spell(text[1:known]).endswith(lexicon.spell(tokens[40:]))
    assert max(sizes) < 64
    assert max(lengths) <= 256
    assert min(lengths[len(lengths) // 2 :]) >= 128


def test_a_long_chat_loses_the_same_stretch_in_its_next_turn(vocabularies):
    def read(length):
        return DraftTranscript(
            PromptPair([0], list(range(length))), bytes, vocabularies("tiny")[1], 256
        ).tokens([0], 1)

    assert read(950) == read(1000)[:-50] == [*range(32), *range(800, 950)]


@pytest.mark.parametrize("free_rewind", [512, 0])
def test_auto_uses_a_good_draft_and_rests_a_useless_one(vocabularies, free_rewind):
    def rounds(errors):
        pair = vocabularies("smollm2"), vocabularies("tiny")
        return write(
            *pair, "auto", errors, cost=lambda width: 0.007 + 0.0001 * width, free_rewind=free_rewind
        )

    good, useless = rounds(0.0), rounds(1.0)
    assert len(good) < 0.6 * len(useless)
    later = useless[len(useless) // 2 :]
    assert sum(step.proposal.draft_seconds > 0 for step in later) < len(later) / 4


def test_a_token_that_both_have_gets_the_same_noise(vocabularies):
    """Both find ten words alike likely, so that guessing alone would keep one in ten."""
    main, draft, clock = vocabularies("smollm2"), vocabularies("tiny"), FakeClock()
    words = [b" be", b" do", b" go", b" he", b" me", b" no", b" so", b" to", b" de", b" la"]
    theirs, ours = (
        peaked([each[1].ids[word] for word in words], size=each[0].size) for each in (main, draft)
    )
    model = FakeModel(lambda _: ours, small_draft, clock, draft[0].size)
    decoder, sampling = wired(main, draft, lambda _: theirs, model, clock), Sampling(1.0, top_p=1.0, seed=5)
    outcome = simulate(decoder, [0], 60, 3, sampling)
    assert outcome.tokens == simulate(decoder, [0], 60, "off", sampling).tokens
    assert len(set(outcome.tokens)) > 5
    assert kept_share(outcome.steps) == 1
    assert all(origin is Origin.DRAFT for step in outcome.steps for origin in step.proposal.origins)


def test_a_broken_draft_changes_nothing(vocabularies):
    main, draft, clock = vocabularies("smollm2"), vocabularies("tiny"), FakeClock()
    model = FakeModel(lambda _: np.full(draft[0].size, np.nan, np.float32), small_draft, clock, draft[0].size)
    decoder = wired(main, draft, lambda at: peaked(1000 + at, size=main[0].size), model, clock)
    assert simulate(decoder, [0], 8, 2, GREEDY).tokens == list(range(1001, 1009))
