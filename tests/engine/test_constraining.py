"""Calls, JSON and stop strings in a real engine, with models that are scripted to go astray."""

import json

import pytest

from outrider.engine.client import Engine
from outrider.engine.requests import Generate, Load
from outrider.errors import InputError, InvalidAnswerError
from outrider.prompting.message import Message, Prompt, Tool
from outrider.records import Round
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.engine.test_answers import edited
from tests.support.templates import HERMES, TAGS
from tests.support.tiny import write_scripted, write_tiny

HI = (Message("user", "Hi"),)
FRUIT = {
    "type": "object",
    "properties": {"fruit": {"enum": ["pear", "plum"]}, "ripe": {"type": "boolean"}},
    "required": ["fruit", "ripe"],
    "additionalProperties": False,
}
PICK = (Tool("pick", "", FRUIT),)
SAVE = (Tool("save", "", {"properties": {"text": {"type": "string"}, "ripe": {"type": "boolean"}}}),)


@pytest.fixture
def engine():
    with Engine() as engine:
        yield engine


def ask(engine, messages=HI, stop=(), max_tokens=300, **options):
    """With and without guesses, which must agree."""
    answers, shown = [], []
    for mode in ("off", "auto"):
        request = Generate(Prompt(messages, **options), Sampling(temperature=0), mode, max_tokens, stop=stop)
        answers.append(engine.call(request, shown.append))
    assert answers[0].tokens == answers[1].tokens
    assert (
        "".join(piece for each in shown if isinstance(each, Round) for piece in each.pieces)
        == 2 * answers[0].text
    )
    return answers[1]


def load(engine, path):
    engine.call(Load(LoadSettings(ModelSettings(path), context=4096, threads=1)))


def calls_of(answer):
    return [(each.name, json.loads(each.arguments)) for each in answer.reading.tool_calls]


@pytest.fixture(scope="module")
def mindless(tmp_path_factory):
    path = write_tiny(tmp_path_factory.mktemp("mindless") / "m.gguf", template=HERMES)
    with Engine() as engine:
        load(engine, path)
        yield engine


def test_a_call_is_held_to_the_tools_from_its_first_marker_on(engine, tmp_path):
    arguments = 'ck", "arguments": {"fruit": "plum", "ripe": false}}'
    pieces = ["Sure.", "<tool_call>", '\n{"name": "pi', arguments, "\n</tool_call>"]
    load(engine, write_scripted(tmp_path / "m.gguf", pieces, template=HERMES))
    answer = ask(engine, tools=PICK)
    assert (answer.reading.reply, calls_of(answer)) == ("Sure.", [("pick", {"fruit": "plum", "ripe": False})])
    other = ask(engine, tools=(Tool("pile"),), parallel_calls=False, max_tokens=20)
    assert '"name": "pile' in other.text
    assert calls_of(ask(engine, tools=PICK, stop=("plum", "<|im_end|>"))) == calls_of(answer)


def test_a_call_that_misses_what_no_grammar_enforces_is_text(engine, tmp_path):
    tool = Tool("tag", "", {"properties": {"all": {"type": "array", "uniqueItems": True}}})
    pieces = ["<tool_call>", '{"name": "tag", "arguments": {"all": [1, 1]}}', "</tool_call>"]
    load(engine, write_scripted(tmp_path / "m.gguf", pieces, template=HERMES))
    reading = ask(engine, tools=(tool,)).reading
    assert (reading.reply, reading.tool_calls) == ("".join(pieces), []) and "non-unique" in reading.fault


def test_a_model_that_leaves_a_string_open_can_still_end(engine, tmp_path):
    pieces = [
        "<tool_call>",
        "\n<function=save>\n<parameter=text>\n",
        "words",
        "\n</function>",
        "\n</tool_call>",
    ]
    load(engine, write_scripted(tmp_path / "m.gguf", pieces, template=TAGS))
    answer = ask(engine, tools=SAVE)
    assert (answer.stop, answer.reading.reply, calls_of(answer)) == ("end", "".join(pieces), [])


def test_json_follows_thinking_that_is_asked_for_and_a_miss_is_an_error(engine, tmp_path):
    pieces = ["why {", "</think>", "\n\n", "[1, 1]", " Done."]
    load(engine, write_scripted(tmp_path / "m.gguf", pieces, template=HERMES + "<think>"))
    reading = ask(engine, schema={"type": "array"}, thinking=True).reading
    assert (reading.thinking, reading.reply) == ("why {", "[1, 1]")
    with pytest.raises(InvalidAnswerError, match=r"does not meet the JSON schema.*non-unique"):
        ask(engine, schema={"type": "array", "uniqueItems": True}, thinking=True)

    assert ask(engine, stop=("why", "\n", "<")).text == "".join(pieces)
    assert ask(engine, (*HI, Message("assistant", "So</think>Yes, ")), stop=("{",)).text == "why "
    stopped = ask(engine, stop=("{", "] D"))
    assert (stopped.reading.thinking, stopped.reading.reply, stopped.stop_string) == ("why {", "[1, 1", "] D")


def test_beside_tools_an_answer_is_a_call_or_the_json(engine, mindless, tmp_path):
    answer = ask(mindless, tools=PICK, schema={"enum": ["yes"]}, parallel_calls=False, max_tokens=900)
    assert (answer.reading.reply, len(calls_of(answer))) in (('"yes"', 0), ("", 1))
    pieces = ["<tool_call>", '{"name": "save", "arguments": {}}', "</tool_call>"]
    load(engine, write_scripted(tmp_path / "m.gguf", pieces, template=HERMES))
    assert calls_of(ask(engine, tools=SAVE, schema=FRUIT)) == [("save", {})]


@pytest.mark.parametrize(
    "begun", ['{"fruit": "plum", "ripe":', '{"fruit": "plu', '{"ripe":true,"fruit":"plu']
)
def test_json_goes_on_from_an_answer_that_was_begun(mindless, begun):
    answer = ask(mindless, (*HI, Message("assistant", begun)), schema=FRUIT)
    assert json.loads(begun + answer.reading.reply)["fruit"] == "plum"


def test_a_start_or_a_schema_that_nothing_can_meet_is_refused(mindless):
    with pytest.raises(InputError, match="begun is not the start of JSON"):
        ask(mindless, (*HI, Message("assistant", "Well,")), schema=FRUIT)
    with pytest.raises(InputError, match="Unsatisfiable"):
        ask(mindless, schema={"type": "integer", "minimum": 2, "maximum": 1})


@pytest.mark.parametrize(
    "part",
    [
        {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "number"}},
        {"type": "array", "prefixItems": [{"type": "string", "format": "path"}], "uniqueItems": True},
        {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
        {"oneOf": [{"type": "number"}, {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?\d*$"}]},
        {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1},
        {"type": "object", "patternProperties": {"^(?!x)": {"$ref": "#"}}, "additionalProperties": False},
    ],
)
def test_schemas_as_libraries_write_them_are_taken(mindless, part):
    schema = {"type": "object", "properties": {"a": part}, "required": ["a"]}
    assert ask(mindless, schema=schema, max_tokens=5).text.startswith('{"a":')
    assert ask(mindless, tools=(Tool("f", "", schema),), tool_choice="required", max_tokens=2).text == "<t"


def test_a_bound_that_excludes_zero_is_kept_and_a_huge_token_does_no_harm(engine, tmp_path):
    load(engine, write_scripted(tmp_path / "m.gguf", [ord("0")], extra_words=["x" * 1100]))
    answer = ask(engine, schema={"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}, max_tokens=2)
    assert answer.text == "0."


def test_the_middle_ends_at_a_file_separator_and_the_suffix_gains_no_space(engine, tmp_path):
    added = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_separator|>"]
    path = write_scripted(tmp_path / "m.gguf", ["1", "<|file", "_separator|>", "more"], added=added)
    with edited(path) as reader:
        reader.fields["tokenizer.ggml.add_space_prefix"].parts[-1][0] = True
    load(engine, path)
    none, two = (ask(engine, (), raw="f(", suffix=suffix) for suffix in ("", ")\n"))
    assert (two.text, two.prompt.tokens - none.prompt.tokens) == ("1", 2)
