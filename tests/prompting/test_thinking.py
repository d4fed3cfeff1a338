"""Levels of thinking, and other variables, on their way to the template."""

import pytest

from outrider.prompting.message import LEVELS, Message, Prompt, ThinkingChoices
from outrider.prompting.thinking import thinking_choices
from tests.prompting.test_builder import PLAIN, chat, model  # noqa: F401
from tests.support.templates import REAL

# ruff: noqa: F811

PRINTS = "{{ reasoning_effort | default('medium') }}"
REFUSES = (
    "{% set effort = reasoning_effort | default('xhigh') %}"
    "{{ raise_exception('unknown') if effort not in ('low', 'medium', 'xhigh') }}"
    "{{ 'off' if enable_thinking is false else effort }}"
)
ONLY_MORE = "{{ 'off' if not thinking else 'most' if thinking_effort == 'max' else 'on' }}"
OFF_BY_LEVEL = "{{ reasoning_effort if reasoning_effort in ('low', 'high') else 'no_think' }}"


@pytest.mark.parametrize(
    ("source", "choices", "prompts"),
    [
        (
            PRINTS,
            (False, ("low", "medium", "high"), "medium"),
            "medium low medium low low medium high high high",
        ),
        (
            REFUSES,
            (True, ("low", "medium", "xhigh"), "xhigh"),
            "xhigh off xhigh low low medium xhigh xhigh xhigh",
        ),
        (ONLY_MORE, (True, ("medium", "max"), "medium"), "off off on on on on on most most"),
        (OFF_BY_LEVEL, (True, ("low", "high"), "high"), "no_think no_think high low low high high high high"),
        ("plain", (False, (), None), " ".join(["plain"] * 9)),
    ],
)
def test_a_level_becomes_the_nearest_that_the_template_knows(model, source, choices, prompts):
    assert thinking_choices(source) == ThinkingChoices(*choices)
    tiny = model(source)
    assert [tiny.text(chat("hi", thinking=each)) for each in (None, False, True, *LEVELS)] == prompts.split()


@pytest.mark.skipif(not REAL, reason="needs LLAMA_CPP_SOURCE")
@pytest.mark.parametrize(
    ("name", "can_switch", "levels"),
    [
        ("openai-gpt-oss-120b", False, "low medium high"),
        ("Kimi-K3", True, "low high max"),
        ("tencent-Hy3", True, "low high"),
        ("MiniMax-M3", True, ""),
        ("Qwen3.5-4B", True, ""),
    ],
)
def test_real_templates_tell_their_levels(name, can_switch, levels):
    choices = thinking_choices(REAL[name])
    assert (choices.can_switch, list(choices.levels)) == (can_switch, levels.split())


def test_other_variables_reach_the_template_but_cannot_replace_the_conversation(model):
    tiny = model(PLAIN + "{{ tone }} " + REFUSES)
    given = {"tone": "dry", "messages": [], "enable_thinking": False}
    assert tiny.text(chat("hi", template_kwargs=given)) == "[user:hi]dry off"
    assert tiny.text(chat("hi", template_kwargs=given, thinking="low")) == "[user:hi]dry low"


def test_earlier_thinking_is_kept_where_the_template_keeps_it(model):
    tiny = model(PLAIN.replace("{{ m.content }}", "{{ m.reasoning_content }}|{{ m.content }}"))
    apart = Prompt((Message("user", "1"), Message("assistant", "2", "why"), Message("user", "3")))
    assert tiny.text(apart) == tiny.text(chat("1", "<think>why</think>2", "3"))
    assert "[assistant:why|2]" in tiny.text(apart)
