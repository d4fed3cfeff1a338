"""Thinking, reply and tool calls, however an answer is cut up."""

import json
import random

import pytest

from outrider.prompting.calls.format import Calls
from outrider.prompting.deltas import CallArguments, CallStart, InvalidCall, Text
from outrider.prompting.dialect import Dialect
from outrider.prompting.formats import FORMATS
from outrider.prompting.message import Tool, ToolCall
from outrider.prompting.reader import AnswerReader, read_answer
from outrider.prompting.template import ChatTemplate
from tests.support.templates import OWN

FIND = Tool("find", "", {"properties": {"text": {"type": "string"}, "limit": {"type": "integer"}}})
TOOLS = (FIND, Tool("clock"))
NEXT = "<|end|><|start|>assistant"
ANALYSIS = f"<|channel|>analysis<|message|>why{NEXT}"


def parts(reader):
    return (
        reader.thinking,
        reader.reply,
        [(call.name, json.loads(call.arguments)) for call in reader.tool_calls],
    )


def read(text, *options):
    """At once and a character at a time, which must agree."""
    whole, streamed = AnswerReader(*options), AnswerReader(*options)
    whole.feed(text)
    whole.finish()
    deltas = [delta for each in text for delta in streamed.feed(each)] + streamed.finish()
    assert parts(streamed) == parts(whole), text
    assert [each for each in deltas if isinstance(each, ToolCall)] == streamed.tool_calls
    sent = sum(len(each.text) for each in deltas if isinstance(each, Text))
    assert sent == len(whole.thinking + whole.reply)
    for part in ("thinking", "reply"):
        assert streamed.spans(part) == whole.spans(part)
        assert sum(each.stop - each.start for each in whole.spans(part)) == len(getattr(whole, part))
    return parts(whole)


@pytest.mark.parametrize(
    ("name", "opened", "text"),
    [
        ("think", False, "\n<think>\nwhy\n</think>\n\nreply"),
        ("think", True, "why</think>reply"),
        ("think", True, "<think>why</think>reply"),
        ("think", False, "why\n</think>\n\nreply"),
        ("", False, "<think>why</think>reply"),
        ("", True, "why</think>reply"),
        ("", False, "[THINK]why[/THINK]reply"),
        ("", False, f"{ANALYSIS}<|channel|>final<|message|>reply"),
        ("harmony", False, f"{ANALYSIS}<|channel|>final <|constrain|>json<|message|>reply<|return|>"),
        ("harmony", False, f"{ANALYSIS}<|channel|>commentary<|message|>reply"),
        ("harmony", False, "<|channel|> analysis<|message|> why<|channel|> final<|message|> reply"),
        ("muse", False, " to=self<|message|>why<|eom|><|start|>assistant to=user<|message|>reply"),
        ("inkling", False, "<|content_thinking|>why<|end_message|><|message_model|><|content_text|>reply"),
        ("solar", False, "<|think|>why<|end|><|begin|>assistant<|content|>reply<|end|>"),
        ("kimi-k3", True, "why<|close|>think<|sep|><|open|>response<|sep|>reply<|close|>response<|sep|>"),
        ("cohere", True, "why<|END_THINKING|><|START_TEXT|>reply<|END_TEXT|>"),
        ("command-r", False, "<|START_THINKING|>why<|END_THINKING|><|START_RESPONSE|>reply<|END_RESPONSE|>"),
        ("gemma-4", False, "<|channel>thought\nwhy<channel|>reply"),
        ("gemma-4", True, "why<channel|>reply<|channel>thought\n<channel|><channel|>"),
        ("apriel", True, "why\n[BEGIN FINAL RESPONSE]\nreply\n[END FINAL RESPONSE]"),
        ("granite", False, "<think>why</think><response>reply</response>"),
        ("k2-horizon", True, "why</ifm|think_fast>reply"),
        ("seed", False, "<seed:think>why</seed:think>\nreply"),
    ],
)
def test_thinking_and_reply_come_apart(name, opened, text):
    assert read(text, name, opened) == ("why", "reply", [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("think", "Models write <think>this</think> first."),
        ("think", "It ends with `</think>`, always."),
        ("think", "It ends with </think> as a rule."),
        ("think", "So:\n```\nwhy\n</think>\n```"),
        ("think", "<thi"),
        ("think", "    indented\n"),
        ("", "why\n</think>\nreply"),
        ("", "<response>1</response>"),
        ("granite", "Send <response>1</response>."),
        ("harmony", "to=be or not"),
        ("harmony", "<|channel|>final Here it is."),
        ("harmony", "<|start|>" + "and so on " * 30 + "."),
        ("raw", "<think>why</think> reply"),
    ],
)
def test_what_only_looks_like_a_marker_is_the_reply(name, text):
    assert read(text, name) == ("", text, [])


def test_thinking_may_quote_its_own_closing_tag():
    assert read("So `</think>` ends it</think>Yes.", "think", True) == ("So `</think>` ends it", "Yes.", [])


def test_stopped_thinking_stays_thinking():
    assert read("<think>why</th", "think") == ("why</th", "", [])
    assert read_answer("why", "think", True).still_thinking
    assert read(f"{ANALYSIS}<|chann", "harmony")[0] == "why"
    assert read(f"{ANALYSIS}<|channel|>fin", "harmony") == ("why", "", [])


def test_a_reply_keeps_its_indentation_and_its_sections_stay_apart():
    assert read("<think></think>\n\n    code", "think")[1] == "    code"
    text = f"<|channel|>commentary<|message|>One.{NEXT}<|channel|>final<|message|>Two."
    assert read(text, "harmony")[1] == "One.\n\nTwo."


def test_text_is_passed_on_as_soon_as_it_cannot_be_a_marker():
    reader = AnswerReader("think", True)
    assert reader.feed("a <") == [Text("thinking", "a")]
    assert reader.feed("b</think>c ") == [Text("thinking", " <b"), Text("reply", "c ")]


def calls_of(name, **options):
    dialect = Dialect(ChatTemplate(OWN[name], "", ""), ())
    return Calls(dialect.tool_use({}).format, TOOLS, **options)


CALLS = {
    "hermes": '<tool_call>\n{"name": "find", "arguments": {"text": "12", "limit": 3}}\n</tool_call>',
    "tags": "<tool_call>\n<function=find>\n<parameter=text>\n12\n</parameter>\n"
    "<parameter=limit>\n3\n</parameter>\n</function>\n</tool_call>",
    "harmony": '<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"text":"12","limit":3}',
    "bare": '{"name": "find", "parameters": {"text": "12", "limit": 3}}',
    "marked": "<go>find{text:<q>12<q>,limit:3}</go>",
}
FORMAT = {name: calls_of(name) for name in CALLS}
FOUND = ("find", {"text": "12", "limit": 3})


@pytest.mark.parametrize("name", CALLS)
def test_calls_are_read_after_thinking_and_in_pairs(name):
    call, harmony = CALLS[name], name == "harmony"
    answer_format = "harmony" if harmony else "think"
    text = f"{ANALYSIS}{call}{NEXT}{call}" if harmony else f"<think>why</think>\n{call}\n{call}"
    assert read(text, answer_format, False, FORMAT[name]) == ("why", "", [FOUND, FOUND])
    assert read(text, answer_format, False, calls_of(name, parallel=False)) == ("why", "", [FOUND])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "hermes",
            '<tool_call>{\n  "name":"find",\n  "arguments":{"limit":3,"text":"\\u00312"}\n}</tool_call>',
        ),
        ("tags", CALLS["tags"].replace("<tool_call>", "").replace("</tool_call>", "")),
        ("tags", CALLS["tags"].replace("\n", "")),
        ("tags", CALLS["tags"].replace("3\n</parameter>", "3")),
        ("bare", "<|python_tag|>" + CALLS["bare"].replace("{", '{"type": "function", ', 1)),
    ],
)
def test_what_models_vary_in_makes_no_difference(name, text):
    assert read(f"{text}\n{text}", "", False, FORMAT[name]) == ("", "", [FOUND, FOUND])


@pytest.mark.parametrize("name", ["hermes", "tags"])
def test_a_call_may_follow_text_and_hold_its_own_closing_tags(name):
    value = "a</parameter> b</function></tool_call></think>"
    text = "Sure.\n" + CALLS[name].replace("12", value)
    assert read(text, "", False, FORMAT[name]) == ("", "Sure.", [("find", {"text": value, "limit": 3})])


def test_a_call_in_thinking_counts_only_for_models_that_call_from_there():
    assert read(f"why{CALLS['tags']}", "think", True, FORMAT["tags"]) == ("why", "", [FOUND])
    assert read(f"why{CALLS['hermes']}", "think", True, FORMAT["hermes"]) == (f"why{CALLS['hermes']}", "", [])


@pytest.mark.parametrize("name", CALLS)
def test_arguments_stream_and_a_cut_call_is_never_passed_on(name):
    text = CALLS[name].replace("12", "a long text")
    for end in range(text.index("long") + 4, text.rindex("3") + 2):
        reader = AnswerReader("harmony" * (name == "harmony"), False, FORMAT[name])
        start, *pieces = reader.feed(text[:end]) + reader.finish(cut=True)
        if reader.tool_calls:  # its last brace is all that this format has
            assert name == "harmony" and end == len(text)
            continue
        assert (start.name, reader.reply) == ("find", "")
        assert {type(each) for each in pieces} == {CallArguments}
        sent = "".join(each.text for each in pieces)
        assert sent.startswith('{"text": "a long') and not sent.endswith("}")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("hermes", "Write `<tool_call>` first.", ""),
        ("bare", '{"name": "Ada", "born": 1815}', ""),
        ("hermes", "<tool_call>[1]</tool_call>", "is missing"),
        ("hermes", CALLS["hermes"].replace("find", "finder"), "names no tool"),
        ("hermes", CALLS["hermes"].replace("3", '"3"'), 'not of type "integer"'),
        ("hermes", CALLS["hermes"].replace("limit", "text"), "given twice"),
        ("hermes", CALLS["hermes"].replace("3", "[" * 5000), "recursion"),
        ("tags", "<tool_call><function=find><parameter=text>a</function></tool_call>", "ends too soon"),
        ("tags", f"<function=lose><parameter=text>{CALLS['tags']}", "names no tool"),
    ],
)
def test_what_is_no_valid_call_is_shown_as_written(name, text, cause):
    assert read(text, "", False, FORMAT[name]) == ("", text, [])
    reader = AnswerReader("", False, FORMAT[name])
    kinds = [type(each) for each in reader.feed(text) + reader.finish()]
    assert cause in reader.fault and bool(cause) == bool(reader.fault)
    assert kinds.count(CallStart) == kinds.count(InvalidCall)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"$ref": "#/$defs/version"}, "3.10", "3.10"),
        ({"anyOf": [{"$ref": "#/$defs/version"}, {"type": "null"}]}, "3.10", "3.10"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "null and void", "null and void"),
        ({"type": ["string", "integer"]}, "3.10", "3.10"),
        ({"type": ["string", "array"]}, "[1, True]", [1, True]),
        ({"type": ["string", "array"]}, "[link](url)", "[link](url)"),
        ({"type": "string"}, "\n  indented\n", "\n  indented\n"),
        ({}, '{"a": 1}', {"a": 1}),
    ],
)
def test_the_schema_gives_a_bare_value_its_type(schema, text, value):
    tool = Tool("find", "", {"properties": {"text": schema}, "$defs": {"version": {"type": "string"}}})
    text = f"<function=find>\n<parameter=text>\n{text}\n</parameter>\n</function>"
    assert read(text, "", False, Calls(FORMAT["tags"].format, (tool,)))[2] == [("find", {"text": value})]


def test_a_marker_in_a_json_reply_is_text():
    reply = '{"a": "x</think><tool_call>"}'
    assert read(f"why</think>\n\n{reply}", "think", True, FORMAT["hermes"], True) == ("why", reply, [])


def test_any_jumble_of_markers_reads_the_same_however_it_is_cut_and_loses_no_word():
    chance = random.Random(0)
    for _ in range(1500):
        name, call = chance.choice(["", *FORMATS]), chance.choice([None, *CALLS])
        form = FORMATS[name or "think"]
        calls = FORMAT[call] if call and (call == "harmony") == (name == "harmony") else None
        words = [*form.markers, "¤", "¤", " ", "\n", " " * 70, "`", '"', "<", "{"]
        words += [CALLS[call], CALLS[call][:11]] if calls else []
        text = "".join(chance.choices(words, k=chance.randrange(10)))
        thinking, reply, _ = read(text, name, bool(form.opens) and chance.random() < 0.3, calls)
        if not form.header_opens:
            assert (thinking + reply).count("¤") == text.count("¤"), text


@pytest.mark.parametrize(
    ("text", "opens", "finished", "thinking", "reply"),
    [
        ("plain", False, True, "", "plain"),
        ("\n<think>a</think>b", False, True, "a", "b"),
        ("a</think>b", True, True, "a", "b"),
        ("never closed", True, True, "never closed", ""),
        ("[THINK]a[/TH", False, False, "a", ""),
        ("<|channel|>analysis<|message|>a<|end|><|start|>", False, False, "a", ""),
        ("<|channel|>", False, False, "", ""),
        ("<thi", False, False, "", ""),
        ("<thi", False, True, "", "<thi"),
        ("<think>a</thi", False, False, "a", ""),
        ("the tag is <think>", False, True, "", "the tag is <think>"),
    ],
)
def test_thinking_is_told_from_the_reply(text, opens, finished, thinking, reply):
    reader = AnswerReader("", opens)
    reader.feed(text)
    if finished:
        reader.finish()
    parts = ["".join(text[span] for span in reader.spans(part)) for part in ("thinking", "reply")]
    assert parts == [thinking, reply]
