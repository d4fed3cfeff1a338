"""A draft with another tokenizer in a real engine."""

import json

import pytest

from outrider.engine.client import Engine
from outrider.engine.measuring import ScoreDraft
from outrider.engine.requests import Generate, Load, ReadAhead, SwapDraft
from outrider.fit.estimate.placement import make_plan
from outrider.fit.estimate.prepare import ask
from outrider.hardware.device import HOST_ID
from outrider.hardware.host import host_device
from outrider.prompting.message import Message, Prompt, Tool
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.units import MIB
from tests.support.templates import HERMES
from tests.support.tiny import write_scripted, write_tiny

GREEDY = Sampling(temperature=0)
COUNT = Message("user", "Count from 11 to 19, with commas between the numbers.")
# SmolLM2 takes three tokens for each of these numbers.
NUMBERS = ["11", *(f", {number}" for number in range(12, 20))]
FRUIT = {
    "type": "object",
    "properties": {"fruit": {"enum": ["pear", "plum"]}, "ripe": {"type": "boolean"}},
    "required": ["fruit", "ripe"],
    "additionalProperties": False,
}


def loaded(main, draft, context):
    with Engine() as engine:
        engine.call(Load(LoadSettings(ModelSettings(main), ModelSettings(draft), context, 1)))
        yield engine


@pytest.fixture(scope="module")
def counting(tmp_path_factory, smollm2_q4_0):
    main = write_scripted(tmp_path_factory.mktemp("text") / "main.gguf", NUMBERS)
    yield from loaded(main, smollm2_q4_0, 8192)


@pytest.fixture(scope="module", params=["gemma3", "qwen35"])  # caches that cannot be cut at will
def random_pair(request, tmp_path_factory):
    path, words = tmp_path_factory.mktemp("text") / "draft.gguf", [f"w{each}" for each in range(2000)]
    draft = write_tiny(path, request.param, noise=0.1, extra_words=words, template=None, add_bos=True)
    yield from loaded(write_tiny(path.with_name("main.gguf"), template=HERMES), draft, 8192)


def same_as_off(engine, prompt, speculation, sampling=GREEDY, count=40):
    plain, guessed = (engine.call(Generate(prompt, sampling, mode, count)) for mode in ("off", speculation))
    assert guessed.tokens == plain.tokens
    assert all(each.activity.name != "DRAFT_FAILED" for each in guessed.rounds)
    return guessed


def kept(answer):
    return sum(each.kept for each in answer.rounds)


def test_it_reads_ahead_in_its_own_tokens(smollm2_q4_0, tiny_draft):
    for engine in loaded(smollm2_q4_0, tiny_draft, 512):
        first, again = (engine.call(ReadAhead(Prompt((COUNT,))))[1] for _ in range(2))
        assert first > len(COUNT.content)  # a token for each byte
        assert again == 0


def test_it_guesses_tokens_that_it_lacks(counting):
    answer = same_as_off(counting, Prompt((COUNT,)), 3)
    assert answer.text == "".join(NUMBERS)
    assert kept(answer) >= 4


def test_it_is_scored_for_best_draft(counting):
    prompt = Prompt((COUNT,))
    tokens = counting.call(Generate(prompt, GREEDY, "off")).tokens
    agreement, gains = counting.call(ScoreDraft(prompt, GREEDY, tokens))
    assert 0 < agreement <= 1
    assert set(gains) >= {1, 2, 3}


def test_fit_counts_the_short_context_that_the_loader_gives_it(counting):
    plan = make_plan(ask(counting.loaded.settings, [host_device()]))
    cache = sum(each.cache_mib for each in counting.loaded.draft)
    assert plan.draft[HOST_ID].cache / MIB == pytest.approx(cache, rel=0.01) == 45


@pytest.mark.parametrize("speculation", [4, "auto"])
def test_the_text_is_the_main_models_past_the_drafts_context(random_pair, speculation):
    prompt = Prompt((Message("system", "Be brief."), Message("user", "天気 ba 🎉 " * 250)))
    answer = same_as_off(random_pair, prompt, speculation, Sampling(0.9, seed=3, repeat_penalty=1.1))
    assert answer.prompt.tokens > 3000


def test_raw_text_and_a_begun_answer_are_guessed_too(random_pair):
    same_as_off(random_pair, Prompt((), raw="<|im_start|> ba be"), 2)
    same_as_off(random_pair, Prompt((COUNT, Message("assistant", "11, 1"))), 2)


def test_its_guesses_follow_a_schema_and_a_calls_grammar(random_pair):
    reply = same_as_off(random_pair, Prompt((COUNT,), schema=FRUIT), 3, count=200)
    assert set(json.loads(reply.text)) == {"fruit", "ripe"}
    prompt = Prompt((COUNT,), tools=(Tool("pick", "", FRUIT),), tool_choice="required")
    call = same_as_off(random_pair, prompt, 3, count=200)
    assert [each.name for each in call.reading.tool_calls][:1] == ["pick"]
    assert kept(reply) > len(reply.tokens) / 3 and kept(call) > len(call.tokens) / 3


def test_it_is_swapped_for_a_draft_of_the_family_and_back(random_pair, tiny_draft):
    through_text = random_pair.loaded.settings.draft
    for draft in (ModelSettings(tiny_draft), through_text):
        random_pair.call(SwapDraft(draft))
        same_as_off(random_pair, Prompt((COUNT,)), 2, count=12)


@pytest.mark.models
@pytest.mark.timeout(900)
def test_the_starters_draft_guesses_code_for_smollm3(smollm3, smollm2_q4_0):
    prompt = Prompt((Message("user", "Write a Python function that reverses a list. Only code."),), False)
    for engine in loaded(smollm3, smollm2_q4_0, 4096):
        answer = same_as_off(engine, prompt, 3, count=32)
        assert kept(answer) > len(answer.tokens) / 3
