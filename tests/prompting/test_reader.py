"""Thinking, reply and tool calls, however an answer is cut up."""

import json
import random

import pytest

from outrider.prompting.calls import CALL_FORMATS, Calls, forced
from outrider.prompting.formats import FORMATS
from outrider.prompting.message import Tool, ToolCall
from outrider.prompting.reader import AnswerReader, Text, read_answer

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
    whole, streamed = read_answer(text, *options), AnswerReader(*options)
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


CALLS = {
    "hermes": '<tool_call>\n{"name": "find", "arguments": {"text": "12", "limit": 3}}\n</tool_call>',
    "qwen-coder": "<tool_call>\n<function=find>\n<parameter=text>\n12\n</parameter>\n"
    "<parameter=limit>\n3\n</parameter>\n</function>\n</tool_call>",
    "seed": "<seed:tool_call><function=find><parameter=text>12</parameter><parameter=limit>3</parameter>"
    "</function></seed:tool_call>",
    "glm": "<tool_call>find<arg_key>text</arg_key><arg_value>12</arg_value>"
    "<arg_key>limit</arg_key><arg_value>3</arg_value></tool_call>",
    "gemma-4": '<|tool_call>call:find{text:<|"|>12<|"|>,limit:3}<tool_call|>',
    "mistral": '[TOOL_CALLS]find[ARGS]{"text": "12", "limit": 3}',
    "mistral-nemo": '[TOOL_CALLS][{"name": "find", "arguments": {"text": "12", "limit": 3}}]',
    "harmony": "<|channel|>commentary to=functions.find <|constrain|>json<|message|>"
    '{"text": "12", "limit": 3}',
    "llama": '{"name": "find", "parameters": {"text": "12", "limit": 3}}',
}
FOUND = ("find", {"text": "12", "limit": 3})


@pytest.mark.parametrize("name", CALL_FORMATS)
def test_calls_are_read_after_thinking_in_pairs_and_when_forced(name):
    call, harmony = CALLS[name], name == "harmony"
    answer_format = "harmony" if harmony else "think"
    text = f"{ANALYSIS}{call}{NEXT}{call}" if harmony else f"<think>why</think>\n{call}\n{call}"
    assert read(text, answer_format, False, Calls(name, TOOLS)) == ("why", "", [FOUND, FOUND])
    for tools in (TOOLS, (FIND,)):
        calls, whole = forced(name, tools), call.replace("[{", "{").removesuffix("]")
        if name == "seed":
            whole = whole.replace("><function=find>", ">\n<function=find>\n")
        assert whole.startswith(calls.begun)
        assert read(whole.removeprefix(calls.begun), answer_format, False, calls) == ("", "", [FOUND])


def test_qwen_coder_may_leave_out_the_opening_tag():
    text = CALLS["qwen-coder"].replace("<tool_call>", "Sure.")
    assert read(text, "", False, Calls("qwen-coder", TOOLS)) == ("", "Sure.", [FOUND])


def test_a_forced_call_may_end_with_its_arguments():
    calls = forced("hermes", (FIND,))
    assert calls.schema["properties"] == FIND.parameters["properties"]
    assert read('{"text": "12", "limit": 3}', "", False, calls)[2] == [FOUND]


def test_references_in_a_tools_schema_still_resolve_among_several_tools():
    tool = Tool(
        "go", "", {"properties": {"to": {"$ref": "#/$defs/place"}}, "$defs": {"place": {"enum": [1]}}}
    )
    found = schema = forced("llama", (FIND, tool)).schema
    for key in schema["anyOf"][1]["properties"]["parameters"]["properties"]["to"]["$ref"].split("/")[1:]:
        found = found[int(key) if key.isdigit() else key]
    assert found == {"enum": [1]}


def test_a_call_may_follow_text_and_hold_its_own_closing_tag():
    text = 'Sure.\n<tool_call>{"name": "find", "arguments": {"text": "a</tool_call>b"}}</tool_call>'
    assert read(text, "", False, Calls("hermes", TOOLS)) == (
        "",
        "Sure.",
        [("find", {"text": "a</tool_call>b"})],
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hermes", '<tool_call>{"name": "find", "argu'),
        ("hermes", "<tool_call>[1]</tool_call>"),
        ("hermes", "Write `<tool_call>` first."),
        ("llama", '{"name": "Ada", "born": 1815}'),
        ("qwen-coder", "<tool_call><function=find>what</function></tool_call>"),
    ],
)
def test_what_is_no_call_is_shown_as_written(name, text):
    assert read(text, "", False, Calls(name, TOOLS)) == ("", text, [])


def test_any_jumble_of_markers_reads_the_same_however_it_is_cut_and_loses_no_word():
    chance = random.Random(0)
    for _ in range(1500):
        name, call = chance.choice(["", *FORMATS]), chance.choice([None, *CALL_FORMATS])
        form = FORMATS[name or "think"]
        calls = Calls(call, TOOLS) if call and (call == "harmony") == (name == "harmony") else None
        words = [*form.markers, "¤", "¤", " ", "\n", " " * 70, "`", '"', "<", "{"]
        words += [CALLS[call], CALL_FORMATS[call].opens] if calls else []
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
