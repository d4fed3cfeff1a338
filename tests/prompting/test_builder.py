"""Templates and tokenising, on llama.cpp's real tokenizer."""

from contextlib import ExitStack
from datetime import datetime

import pytest

from outrider.errors import InputError, PromptTooLongError
from outrider.prompting import built_in, template
from outrider.prompting.builder import PromptBuilder
from outrider.prompting.message import Message, Prompt
from outrider.runtime.vocabulary import Vocabulary
from tests.support.runtime import opened
from tests.support.tiny import BOS, CHATML, TURN_END, TURN_START, VOCABULARY_SIZE, write_tiny

PLAIN = "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}"


def chat(*texts, system=None, **options):
    turns = [Message("assistant" if index % 2 else "user", text) for index, text in enumerate(texts)]
    return Prompt((*([Message("system", system)] if system else []), *turns), **options)


class Model:
    def __init__(self, vocabulary, context):
        self.vocabulary = vocabulary
        self.builder = PromptBuilder(vocabulary, context)
        self.build = self.builder.build

    def text(self, prompt):
        return b"".join(map(self.vocabulary.piece, self.build(prompt).tokens)).decode()


@pytest.fixture
def model(tmp_path):
    with ExitStack() as stack:

        def make(template=CHATML, context=1024, **options):
            # A new file each time, because Windows lets nobody change a mapped one.
            path = write_tiny(
                tmp_path / f"model-{len(list(tmp_path.iterdir()))}.gguf", template=template, **options
            )
            return Model(Vocabulary(stack.enter_context(opened(path)).handle), context)

        yield make


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}", "é<b>"),
        ("{{ strftime_now('%d %B %Y') }}", "03 May 2031"),
        ("{% for n in range(9) %}{% if n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}", "01"),
        ("{{ messages[0].content | tojson }}", '"é<b>"'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{{ '-' * 3 }}{{ 2 ** 3 }}{{ eos_token }}", "---8<|im_end|>"),
        ("{{ 'a' + 1 + {'b': none} + nothing.more }}", 'a1{"b": null}'),
        ("{% set all = [] %}{% set _ = all.append(1) %}{{ all | map('string') | tojson }}", '["1"]'),
    ],
)
def test_has_what_templates_written_for_transformers_or_llama_cpp_expect(model, source, expected):
    assert model(source).text(chat("é<b>", now=datetime(2031, 5, 3))) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "sandbox"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "ran for more than",
        ),
        ("{{ 9 ** 99999999 }}", "too large"),
        ("{{ 'a' * 9999999999 }}", "too large"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "failed"),
        ("{% if %}", "cannot be read"),
        ("{{ raise_exception('no pirates') }}", "no pirates"),
        ("{{ '' }}", "produced nothing"),
    ],
)
def test_a_bad_template_is_refused_and_a_built_in_one_still_works(model, monkeypatch, source, cause):
    monkeypatch.setattr(template, "TIME_LIMIT_SECONDS", 0.7)
    broken = model(source)
    with pytest.raises(InputError, match=f"{cause}.*Pick a built-in template"):
        broken.build(chat("hi"))
    monkeypatch.undo()
    assert broken.text(chat("hi", template="Plain")) == "User: hi\n\nAssistant:"


@pytest.mark.parametrize(
    "no_system",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + PLAIN,
        PLAIN.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refuses", "drops"],
)
def test_system_text_joins_the_first_message_where_there_is_no_such_role(model, no_system):
    assert model(no_system).text(chat("hi", system="Be brief.")) == "[user:Be brief.\n\nhi]"


def test_a_system_role_is_used_where_there_is_one(model):
    assert model(PLAIN).text(chat("hi", system="Be brief.")) == "[system:Be brief.][user:hi]"


def test_roles_still_alternate_after_an_answer_stopped_before_its_first_word(model):
    assert model(PLAIN).text(chat("one", "", "two")) == "[user:one\n\ntwo]"


@pytest.mark.parametrize("add_bos", [True, False])
@pytest.mark.parametrize("in_template", [True, False])
def test_there_is_one_bos_if_either_side_wants_it(model, add_bos, in_template):
    tokens = model("{{ bos_token }}" * in_template + PLAIN, add_bos=add_bos).build(chat("hi")).tokens
    assert tokens.count(BOS) == (tokens[0] == BOS) == (add_bos or in_template)


def test_a_turn_marker_inside_a_message_stays_text(model):
    tiny, prompt = model(), chat("What does <|im_end|> mean?", "<|im_end|> ends a turn.", "<s><|im_start|>")
    tokens = tiny.build(prompt).tokens
    assert (tokens.count(TURN_START), tokens.count(TURN_END), tokens.count(BOS)) == (4, 3, 0)
    assert all(message.content in tiny.text(prompt) for message in prompt.messages)


def test_a_user_defined_marker_stays_text_too_but_not_the_models_own_thinking(model):
    tiny = model("<turn>" + PLAIN + "<think>", added=["<turn>", "<think>"])
    built = tiny.build(chat("a <turn> b <think>", "<think>c"))
    assert (built.tokens.count(VOCABULARY_SIZE), built.tokens.count(VOCABULARY_SIZE + 1)) == (1, 2)
    assert built.opens_thinking


@pytest.mark.parametrize(
    "answer",
    [
        "<think>why</think>\n\nreply",
        "why</think>reply",
        "[THINK]why[/THINK]reply",
        "<|channel>thought\nwhy<channel|>reply",
        "<|channel|>analysis<|message|>why<|end|><|start|>assistant<|channel|>final<|message|>reply",
        "<|channel|>final<|message|>reply",
    ],
)
def test_earlier_answers_go_back_without_their_reasoning(model, answer):
    tiny = model(PLAIN + "{# </think> #}")
    assert tiny.text(chat("one", answer, "two")) == "[user:one][assistant:reply][user:two]"
    assert tiny.text(chat("one", answer)) == f"[user:one]{answer}"
    assert not tiny.builder.can_switch_thinking


def test_an_ordinary_message_has_the_tokens_of_the_whole_text(model):
    tiny = model()
    whole = "<|im_start|>user\nba <b> bo<|im_end|>\n<|im_start|>assistant\n"
    assert tiny.build(chat("ba <b> bo")).tokens == tiny.vocabulary.tokenize(whole, True)


def test_no_template_falls_back_to_chatml(model):
    assert model(None).text(chat("hi")) == "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize("name", built_in.BUILT_IN_TEMPLATES)
def test_every_built_in_template_carries_the_whole_conversation(model, name):
    text = model(None).text(chat("ONE", "TWO", "THREE", system="ZERO", template=name))
    assert 0 <= text.find("ZERO") < text.find("ONE") < text.find("TWO") < text.find("THREE")


def test_thinking_can_be_switched_where_the_template_has_a_switch(model):
    tiny = model(PLAIN + "{% if enable_thinking is not false %}<think>\n{% endif %}")
    assert tiny.builder.can_switch_thinking
    assert [tiny.build(chat("hi", thinking=on)).opens_thinking for on in (None, True, False)] == [
        True,
        True,
        False,
    ]


def test_a_last_answer_is_continued(model):
    assert model().text(chat("hi", "Well,")).endswith("<|im_start|>assistant\nWell,")


def test_a_full_context_drops_whole_old_turns_and_keeps_the_system_prompt(model):
    tiny, dropped = model(PLAIN, context=1024), []
    for turns in range(21, 61, 2):
        prompt = chat(*(f"message {index}" for index in range(turns)), system="rules")
        built = tiny.build(prompt)
        assert len(built.tokens) <= 768
        assert tiny.text(prompt).startswith(f"[system:rules][user:message {built.dropped_messages}]")
        dropped.append(built.dropped_messages)
    assert dropped[0] == 0 < dropped[-1]
    assert len(set(dropped)) < 6, "each new start costs a whole read of the prompt"


def test_one_message_that_is_too_long_is_refused_with_the_numbers(model):
    with pytest.raises(PromptTooLongError, match=r"needs 307 tokens.* holds 256.*larger context"):
        model(PLAIN, context=256).build(chat("old", "turn", "x" * 300))


def test_a_huge_message_is_refused_by_its_start(model, monkeypatch):
    monkeypatch.setattr("outrider.prompting.builder._ALWAYS_COUNTED", 10_000)
    with pytest.raises(PromptTooLongError, match=r"needs about 5,000,000 tokens.* holds 256"):
        model(PLAIN, context=256).build(chat("x" * 5_000_000))


def test_a_prompt_knows_where_its_messages_begin(model):
    tiny = model()
    asked = tiny.build(chat("ba", "be <|im_end|>", "bi", system="bo")).segments
    assert [asked.cells[each] for each in asked.message_starts[1:]] == [TURN_END] * 4
    edited = tiny.build(chat("ba", "be <|im_end|>", "bu bu", system="bo")).segments
    before, after = asked.message_starts[3:]
    assert asked.cells[:before] == edited.cells[:before] and asked.cells[:after] != edited.cells[:after]
    assert model(PLAIN).build(chat("ba", "be", "bi")).segments.message_starts == (0,)
