"""Sampling, prediction and JSON on a model with random weights: guesses never change the text."""

import json

import pytest

from tests.support.api import running
from tests.support.tiny import write_scripted

SCHEMA = {
    "type": "object",
    "properties": {
        "the_name_of_it": {"type": "string", "maxLength": 60},
        "kind": {"enum": ["animal", "vegetable", "é"]},
        "parts": {"type": "array", "items": {"$ref": "#/$defs/part"}, "minItems": 3, "maxItems": 3},
    },
    "$defs": {"part": {"type": "string", "pattern": "^( [a-z]{2}){8}$"}},
    "required": ["the_name_of_it", "kind", "parts"],
    "additionalProperties": False,
}
AS_SCHEMA = {"type": "json_schema", "json_schema": {"name": "thing", "schema": SCHEMA}}
WIDE = {"temperature": 1.5, "top_p": 1, "extra_body": {"top_k": 0, "min_p": 0}}


@pytest.fixture(scope="module")
def api(start, tiny_main, tiny_draft):
    return start().load(tiny_main, tiny_draft).with_fixed_costs()


def guesses(completion):
    details = completion.usage.completion_tokens_details
    return details.accepted_prediction_tokens, details.rejected_prediction_tokens


def in_every_mode(api, **options):
    answers = {}
    for mode in ("off", "copy", "auto", 4):
        api.speculate(mode)
        answers[mode] = api.chat(**options)
    (text,) = {each.choices[0].message.content for each in answers.values()}
    assert guesses(answers["off"]) == (0, 0) and min(guesses(answers[4])) > 0
    return text, answers


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"presence_penalty": 1}, WIDE])
def test_a_schema_is_followed_and_what_it_forces_is_guessed(api, sampling):
    text, answers = in_every_mode(api, response_format=AS_SCHEMA, seed=3, **sampling)
    thing = json.loads(text)
    assert list(thing) == SCHEMA["required"] and thing["kind"] in ("animal", "vegetable", "é")
    assert [len(part) for part in thing["parts"]] == [24] * 3
    assert answers["copy"].choices[0].finish_reason == "stop"
    assert guesses(answers["copy"])[0] >= len("the_name_of_it")  # with no draft, and nothing to copy


def test_json_that_is_cut_short_says_so(api):
    (choice,) = api.chat(response_format={"type": "json_object"}, max_tokens=1, temperature=0).choices
    assert (choice.message.content, choice.finish_reason) == ("{", "length")


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_a_penalty_brings_in_more_words(api, penalty):
    text, _ = in_every_mode(api, temperature=0, max_tokens=80, **{penalty: 2})
    assert len(set(text.split())) > len(set(api.text(temperature=0, max_tokens=80).split()))


def test_the_seed_and_each_filter_count(api):
    def text(**options):
        return api.text(max_tokens=30, extra_body=options)

    greedy = text(temperature=0)
    assert text(seed=1) == text(seed=1) != text(seed=2) != greedy
    assert text(seed=1, top_k=1) == text(seed=1, top_p=0) == text(seed=1, min_p=1) == greedy


def test_a_prediction_is_copied_from(tmp_path):
    text = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"  # none of it can be copied from the prompt
    edited = {"type": "content", "content": [{"type": "text", "text": text.replace("K", "k")}]}
    with running() as api:
        api.load(write_scripted(tmp_path / "counting.gguf", list(text.encode()))).with_fixed_costs()
        plain, helped = api.chat(), api.chat(prediction=edited)
    assert plain.choices[0].message.content == helped.choices[0].message.content == text
    assert guesses(helped)[0] > 10 and guesses(plain)[0] == 0
