"""Tools, stand-in templates and raw text in prompts."""

import json
import re
from dataclasses import replace

import pytest

from outrider.errors import InputError, PromptTooLongError
from outrider.prompting.built_in import TURN_MARKERS
from outrider.prompting.message import Message, Prompt, Tool, ToolCall
from tests.prompting.test_builder import PLAIN, chat, model  # noqa: F401
from tests.support.templates import HARMONY, HERMES, OWN, TURNS
from tests.support.tiny import TURN_END, VOCABULARY_SIZE

# ruff: noqa: F811

TOOLS = (Tool("add", "Adds"), Tool("clock", "Tells <|im_end|>"))
ADD, CLOCK = ToolCall("add", '{"a": 1}', "x"), ToolCall("clock", "", "y")
GO, CALLING = Message("user", "Go"), Message("assistant", "", "", (ADD, CLOCK))
SUM, NOON = Message("tool", "SUM", tool_call_id="x"), Message("tool", "NOON", tool_call_id="y")
ASKED = (Message("developer", "Be brief."), GO, CALLING, SUM, NOON)
WRITTEN = '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>'
PARCEL = {"type": "object", "properties": {"grams": {"type": "number"}}}
FIELDS = (  # as Gemma's shows a schema
    "{% for k, v in t.function.parameters.properties.items() %}{{ k }}:{{ v.properties | list }}{% endfor %}"
)


@pytest.mark.parametrize("name", ["hermes", "unwritten"])
def test_tools_calls_and_results_reach_the_model_as_text(model, name):
    tiny, prompt = model(OWN[name]), Prompt(ASKED, tools=TOOLS)
    assert re.search(f"Tells <.*system\nBe brief.*{WRITTEN}.*clock.*SUM.*NOON", tiny.text(prompt), re.DOTALL)
    assert tiny.build(prompt).tokens.count(TURN_END) == len(ASKED)
    assert tiny.build(replace(prompt, tool_choice="none")).calls is None


def test_tools_are_described_for_a_template_that_leaves_them_out(model):
    text = model(HERMES.replace("for t in tools", "for t in []")).text(Prompt(ASKED, tools=TOOLS))
    assert re.match(r"<\|im_start\|>system\nBe brief.*Adds.*<tool_call>.*tool_name.*Go", text, re.DOTALL)


def test_every_tool_is_shown_but_only_the_allowed_can_be_called(model):
    tiny, prompt = model(HERMES), chat("Go", tools=TOOLS, allowed_tools=("clock",))
    assert [each.name for each in tiny.build(prompt).calls.tools] == ["clock"] and "Adds" in tiny.text(prompt)


@pytest.mark.parametrize("source", [HERMES, HARMONY])
def test_results_are_put_in_the_order_of_their_calls(model, source):
    text = model(source).text
    assert text(Prompt((GO, CALLING, NOON, GO, SUM))) == text(Prompt((GO, CALLING, SUM, NOON, GO)))
    assert re.search("no result.*NOON", text(Prompt((GO, CALLING, NOON))), re.DOTALL)


def test_calls_go_one_a_turn_where_the_template_takes_no_more(model):
    assert re.search("functions.add.*SUM.*functions.clock.*NOON", model(HARMONY).text(Prompt(ASKED)))


def test_a_question_may_follow_a_result_even_where_the_template_wants_a_reply_between(model):
    refusal = "{{ raise_exception('no') if m.role == 'user' and loop.previtem.role == 'tool' }}"
    source = HERMES.replace("in messages %}", "in messages %}" + refusal)
    assert re.search("NOON.*assistant.*Go", model(source).text(Prompt((*ASKED, GO))), re.DOTALL)


def test_an_earlier_call_with_broken_arguments_does_not_end_the_conversation(model):
    broken = Message("assistant", "", "", (ToolCall("add", '{"a": 12'),))
    assert "12" in model(HERMES).text(Prompt((GO, broken, SUM), tools=TOOLS))


@pytest.mark.parametrize(
    "use",
    [
        {"$ref": "#/$defs/Parcel"},
        {"allOf": [{"$ref": "#/$defs/Parcel"}]},
        {"anyOf": [{"$ref": "#/$defs/Parcel"}, {"type": "null"}]},
    ],
)
def test_the_model_sees_what_a_reference_leads_to(model, use):
    tool = Tool("ship", "", {"properties": {"parcel": use}, "$defs": {"Parcel": PARCEL}})
    source = HERMES.replace("{{ t.function | tojson }}", "{{ t.function.name }}" + FIELDS)
    assert "parcel:['grams']" in model(source).text(chat("Go", tools=(tool,)))


def test_references_that_loop_multiply_or_dangle_and_sloppy_keywords_do_no_harm(model):
    levels = {f"n{n}": {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)}
    parts = {"tree": {"$ref": "#"}, "many": {"$ref": "#/$defs/n0"}, "far": {"$ref": "other.json"}}
    parts["odd"] = {"type": "dict", "required": True, "pattern": "("}
    tool = Tool("grow", "", {"properties": parts, "$defs": levels})
    built = model(HERMES, context=50_000).build(chat("Go", tools=(tool,)))
    assert built.calls.tools[0].parameters["properties"] == parts | {"far": {}, "odd": {}}


def test_a_forced_call_or_json_starts_after_the_thinking_unless_that_is_asked_for(model):
    tiny = model(HERMES + "<think>")
    for prompt in (chat("Go", tools=TOOLS, tool_choice="required"), chat("Go", schema=PARCEL)):
        assert tiny.text(prompt).endswith("<think></think>") and not tiny.build(prompt).opens_thinking
    assert model(HERMES + "{# <think> #}").build(chat("Go", schema=PARCEL, thinking="low")).opens_thinking
    assert model(HARMONY).text(chat("Go", schema=PARCEL)).endswith("assistant<|channel|>final<|message|>")


def test_a_file_can_be_copied_as_a_call_would_escape_it(model):
    prompt = chat('say "a"\nand b', tools=TOOLS)
    assert model(HERMES).build(prompt).quotable == (r'"say \"a\"\nand b"',)
    assert model(OWN["tags"]).build(prompt).quotable == ()


def test_the_model_sees_the_schema(model):
    assert json.dumps(PARCEL) in model().text(chat("Go", schema=PARCEL))
    assert json.dumps(PARCEL) in model().text(chat("Go", schema=PARCEL | {"description": "long " * 500}))


@pytest.mark.parametrize(
    ("source", "prompt", "cause"),
    [
        (PLAIN, chat("Go", tools=TOOLS), "no format for tool calls"),
        (PLAIN, Prompt(ASKED), "no format for tool calls"),
        (
            TURNS.replace("CALLS", "<call>{{ m.tool_calls[0].function.name }}?"),
            Prompt(ASKED),
            "no format for",
        ),
        (HERMES, chat("Go", tool_choice="required"), "there are no tools"),
        (HERMES, chat("Go", tools=TOOLS, allowed_tools=("sub",)), "'sub' .* not among"),
        (HERMES, chat("Go", schema={"type": "dict"}), '"dict" is not valid.*/type'),
        (HERMES, chat("Go", schema={"$ref": "other.json"}), "other.json"),
        (HERMES, chat("Go", schema={"description": "я" * 33_000}), "66,018 bytes; the limit"),
        (PLAIN, Prompt((), raw="a", suffix="b"), "no fill-in-the-middle"),
        (PLAIN, Prompt((), raw=""), "empty"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(model, source, prompt, cause):
    with pytest.raises(InputError, match=cause):
        model(source).build(prompt)


@pytest.mark.parametrize(
    ("refuses", "expected"),
    [
        ("false", "[user:1][assistant:2][system:!][user:3]"),
        ("m.role == 'system' and not loop.first", "[user:1][assistant:2][user:!\n\n3]"),
        ("'!' in m.content and not loop.first", "[system:!][user:1][assistant:2][user:3]"),
    ],
)
def test_a_late_system_message_stays_in_its_place_if_the_template_lets_it(model, refuses, expected):
    check = "{% for m in messages %}{{ raise_exception('no') if " + refuses + " }}{% endfor %}"
    *earlier, last = chat("1", "2", "3").messages
    assert model(check + PLAIN).text(Prompt((*earlier, Message("developer", "!"), last))) == expected


def test_earlier_answers_have_the_field_that_some_templates_insist_on(model):
    source = "{% if messages[1].reasoning_content is not string %}{{ raise_exception('no') }}{% endif %}"
    assert model(source + PLAIN).text(chat("one", "two", "three")).endswith("[assistant:two][user:three]")


def test_asked_to_keep_all_it_uses_the_whole_context_and_then_refuses(model):
    tiny = model(PLAIN, context=256)
    assert tiny.build(chat("x" * 200, "b", "c", keep_all=True)).dropped_messages == 0
    with pytest.raises(PromptTooLongError, match=r"needs 328 tokens.* holds 256"):
        tiny.build(chat("x" * 300, "b", "c", keep_all=True))


def test_raw_text_has_no_template_and_a_gap_has_the_models_own_tokens(model):
    tiny = model(added=["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"])
    assert tiny.text(Prompt((), raw="def f(")) == "def f("
    gap = Prompt((), raw="a", suffix="b")
    assert tiny.text(gap) == "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
    assert tiny.build(gap).tokens[::2] == [VOCABULARY_SIZE + each for each in range(3)]


@pytest.mark.parametrize("name", ["Llama 3", "Gemma", "Phi"])
def test_the_stand_in_suits_the_vocabulary(model, monkeypatch, name):
    monkeypatch.setattr("outrider.models.tiny.CONTROL", ["<unk>", "<s>", "</s>", *TURN_MARKERS[name]])
    tiny = model(None)
    assert tiny.builder.stand_in == name
    assert tiny.build(chat("hi")).tokens == tiny.build(chat("hi", template=name)).tokens
