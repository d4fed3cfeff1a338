"""Completions, through the `openai` package, on a model whose answer is known."""

import json

import openai
import pytest
import zstandard

from outrider.api.body import MAX_BODY_BYTES
from outrider.api.codecs.completions.parsing import parse_chat
from tests.support.api import HI
from tests.support.tiny import write_scripted

PIECES = ["<think>", "Hm", "m", "</think>", "Good", " day", ",", " ", 0xC3, 0xA9, "!"]
REPLY = "Good day, é!"


@pytest.fixture(scope="module")
def api(start, tmp_path_factory):
    return start().load(write_scripted(tmp_path_factory.mktemp("api") / "polite.gguf", PIECES), context=512)


def streamed(chunks, field="content"):
    return "".join(getattr(each.choices[0].delta, field, None) or "" for each in chunks if each.choices)


def test_the_model_is_listed_and_healthy(api):
    (model,) = api.client.models.list()
    assert model.id == api.client.models.retrieve("polite").id == "polite"
    assert api.http.get("/health").json() == {"status": "ok"}
    with pytest.raises(openai.NotFoundError, match="No such model"):
        api.client.models.retrieve("other")


def test_a_whole_answer_has_its_thinking_apart_and_its_usage(api):
    first, again = (
        api.chat(user="ignored", extra_body={"unheard_of": 1, "n": 1, "logprobs": False}),
        api.chat(),
    )
    (choice,), usage = first.choices, again.usage
    assert (choice.message.content, choice.message.reasoning_content) == (REPLY, "Hmm")
    assert (first.model, choice.finish_reason) == ("polite", "stop")
    assert (usage.completion_tokens, usage.completion_tokens_details.reasoning_tokens) == (len(PIECES), 3)
    assert usage.total_tokens == usage.prompt_tokens + len(PIECES)
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


def test_a_stream_says_the_same(api):
    chunks = list(api.chat(stream=True, stream_options={"include_usage": True}))
    assert (streamed(chunks), streamed(chunks, "reasoning_content")) == (REPLY, "Hmm")
    assert chunks[0].choices[0].delta.role == "assistant" and len({each.id for each in chunks}) == 1
    assert [each.choices[0].finish_reason for each in chunks[:-1]] == [None] * (len(chunks) - 2) + ["stop"]
    assert chunks[-1].choices == [] and chunks[-1].usage.completion_tokens == len(PIECES)
    raw = api.http.post("/v1/chat/completions", json={"messages": HI, "stream": True})
    assert raw.text.endswith("data: [DONE]\n\n") and '"choices": []' not in raw.text


def test_every_role_and_text_parts_reach_the_prompt(api):
    def tokens(*messages):
        return api.chat([*messages, *HI], max_tokens=1).usage.prompt_tokens

    parts = [{"type": "text", "text": "12"}, {"type": "text", "text": "345"}]
    for role in ("system", "developer"):
        assert tokens({"role": role, "content": parts}) == tokens({"role": role, "content": "1"}) + 5
    assert tokens(*HI, {"role": "assistant", "content": "123"}) > tokens(
        *HI, {"role": "assistant", "content": "1"}
    )


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({"max_tokens": 6.0}, "Good day", "length"),
        ({"max_tokens": 99, "max_completion_tokens": 5}, "Good", "length"),
        ({"max_tokens": -1, "seed": -5, "stop": None}, REPLY, "stop"),
        ({"stop": "ay,"}, "Good d", "stop"),
        ({"stop": ["never", "!", "é?"]}, "Good day, é", "stop"),
    ],
)
def test_limits_and_stop_strings(api, options, text, reason):
    (choice,) = api.chat(**options).choices
    chunks = list(api.chat(stream=True, **options))
    assert (choice.message.content, choice.finish_reason) == (text, reason)
    assert (streamed(chunks), chunks[-1].choices[0].finish_reason) == (text, reason)


@pytest.mark.filterwarnings("ignore:deprecated")  # the package says so of this route
def test_a_completion_has_no_template_and_nothing_is_read_as_thinking(api):
    whole = api.complete("123", max_tokens=5, echo=True)
    assert (whole.choices[0].text, whole.usage.prompt_tokens) == ("123<think>Hmm</think>Good", 3)
    # The package's type wants a finish_reason in every chunk, which OpenAI's own server does not send.
    lenient = api.client.copy(_extra_kwargs={"_strict_response_validation": False})
    chunks = list(lenient.completions.create(model="any", prompt=["123"], stream=True))
    assert "".join(each.choices[0].text for each in chunks) == "<think>Hmm</think>" + REPLY
    assert chunks[-1].choices[0].finish_reason == "stop"
    with pytest.raises(openai.BadRequestError, match="middle"):
        api.complete("123", suffix="456")


DEEP = json.dumps({"messages": HI, "chat_template_kwargs": "@"}).replace(
    '"@"', '{"a":' * 700 + "1" + "}" * 700
)
IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
TOOL = {"type": "function", "function": {"name": "f"}}


def schema_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"logprobs": 0}, "logprobs"),
        ({"logit_bias": {"5": 100}}, "logit_bias"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"messages": IMAGE}, "messages[0].content[0]"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "king", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": "hot"}, "temperature"),
        ({"presence_penalty": 3}, "presence_penalty"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": ["x"] * 65}, "stop"),
        ({"tools": [{"type": "custom"}]}, "tools[0]"),
        ({"tools": [TOOL] * 129}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "g"}}}, "tool_choice"),
        ({"messages": HI * 10_001}, "messages"),
        (schema_format({"description": "x" * 70_000}), "response_format"),
        (schema_format(json.loads('{"items":' * 70 + "{}" + "}" * 70)), "response_format"),
    ],
)
def test_what_is_wrong_or_lacking_is_refused_by_name(api, fields, param):
    with pytest.raises(openai.BadRequestError) as raised:
        api.chat(extra_body=fields)
    assert (raised.value.param, raised.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize("stream", [False, True])
def test_what_only_the_engine_can_refuse_is_a_400_too(api, stream):
    long = [{"role": "user", "content": "1" * 600}, {"role": "assistant", "content": "2"}, *HI]
    with pytest.raises(openai.BadRequestError, match=r"6\d\d.*512") as raised:
        api.chat(long, stream=stream)
    assert raised.value.code == "context_length_exceeded"
    assert "maximum context length is 512 tokens" in raised.value.message
    with pytest.raises(openai.BadRequestError, match="tool"):
        api.chat(tools=[TOOL], stream=stream)


def test_a_schema_is_found_where_llama_server_takes_it(api):
    for kind in ("json_object", "json_schema"):
        wanted = {"type": kind, "schema": {"const": "large"}}
        assert api.text(extra_body={"response_format": wanted}) == '"large"'


def test_a_schemas_size_is_counted_as_it_was_sent():
    schema = {"description": "я" * 30_000}
    assert parse_chat({"messages": HI, **schema_format(schema)})[0].prompt.schema == schema


def test_a_zstd_body_is_held_to_the_limit_as_it_unpacks(api):
    def send(body, encoding="zstd"):
        return api.http.post("/chat/completions", content=body, headers={"Content-Encoding": encoding})

    packed = zstandard.compress(json.dumps({"messages": HI}).encode())
    assert send(packed).json()["choices"][0]["message"]["content"] == REPLY
    assert send(zstandard.compress(b" " * (MAX_BODY_BYTES + 1))).status_code == 413
    assert "zstd" in send(b"{}").json()["error"]["message"]
    assert (send(packed[:-5]).status_code, send(packed, "br").status_code) == (400, 415)


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b"{}", DEEP])
def test_a_body_that_is_no_request(api, body):
    response = api.http.post("/v1/chat/completions", content=body)
    assert response.status_code == 400 and response.json()["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(api, encoding):
    body = json.dumps({"messages": [{"role": "user", "content": "é"}]}, ensure_ascii=False).encode(encoding)
    assert (
        api.http.post("/v1/chat/completions", content=body).json()["choices"][0]["message"]["content"]
        == REPLY
    )


def test_other_routes_and_methods_have_the_same_shape(api):
    for response, status in ((api.http.post("/v1/embeddings"), 404), (api.http.get("/v1/completions"), 405)):
        assert response.status_code == status and "/v1/models" in response.json()["error"]["message"]
