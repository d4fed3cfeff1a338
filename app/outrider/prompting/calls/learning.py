"""Learns a call format by having the template write small calls, and comparing the texts."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from outrider.prompting.calls import table
from outrider.prompting.calls.format import CallFormat, Notation, Opening
from outrider.prompting.calls.literals import ID, KEY, NAME, SLOTS, TYPE, words
from outrider.prompting.formats import Format
from outrider.prompting.message import Message, Tool, ToolCall

Render = Callable[[Sequence[Message]], str]  # with `TOOLS` offered; empty if the template fails
Words = tuple[str, ...]

QUESTION, REPLY, THOUGHT, RESULT = "Probe question", "Probe reply", "Probe thought", "Probe result"
_FIRST, _SECOND, _TEXT = "alpha_key", "beta_key", "probetext"
_SAMPLES = {
    "string": _TEXT,
    "integer": 1,
    "number": 1.5,
    "boolean": True,
    "null": None,
    "array": [],
    "object": {},
}
_ANY = {"type": "string", "description": "Any"}
_PARAMETERS = {"type": "object", "properties": {_FIRST: _ANY, _SECOND: _ANY}, "required": []}
TOOLS = (Tool("probe_one", "One", _PARAMETERS), Tool("probe_two", "Two", _PARAMETERS))
_IDS = re.compile(r'probe000\d|(?<=[":])\d(?=["<])')  # as given, or counted by the template
_TAG = re.compile(r"<[^<>\s]+>|\[[A-Z_]+\]")


def exchange(*arguments: dict[str, Any], reply: str = "") -> list[Message]:
    """A question, a call for each of the arguments, and their results."""
    calls = tuple(
        ToolCall(TOOLS[index].name, json.dumps(each), f"probe000{index}")
        for index, each in enumerate(arguments)
    )
    results = [Message("tool", RESULT, tool_call_id=each.id) for each in calls]
    return [Message("user", QUESTION), Message("assistant", reply, tool_calls=calls), *results]


def answer_in(text: str) -> str:
    return text.rpartition(QUESTION)[2].partition(RESULT)[0]


def learn_format(render: Render, answers: Format) -> CallFormat | None:
    try:
        return _Learner(render, answers).format()
    except (ValueError, IndexError):  # a probe did not come out as any call does
        return None


class _Learner:
    def __init__(self, render: Render, answers: Format) -> None:
        self._render, self._answers = render, answers
        self._prompt = answer_in(render([Message("user", QUESTION)]))

    def format(self) -> CallFormat:
        empty = words(self._after_name({}))
        pair = self._after_name({_FIRST: 7001, _SECOND: 7002})
        first, key_closes, middle, rest = _groups(f"(.*?){_FIRST}(.*?)7001(.*){_SECOND}.*?7002(.*)", pair)
        size = _shared(words(first), empty)
        heading, key_opens, after = empty[:size], words(first)[size:], empty[size:]
        closes = words(rest.replace(_SECOND, KEY))[: -len(after)]
        between_values = words(middle.replace(_FIRST, KEY))
        separator = between_values[len(closes) : len(between_values) - len(key_opens)]
        if KEY in closes and (lead := _border(closes)):  # it starts every tag, so it is the next one's
            size -= len(lead)
            heading, key_opens, after, closes = (
                heading[:size],
                lead + key_opens,
                lead + after,
                closes[: -len(lead)],
            )
        ends = after[: _shared(after, key_opens) + 1]
        notation = Notation(
            "".join(key_opens), key_closes, "".join(closes), "".join(separator), "".join(ends)
        )
        to_second, found, second = self._after_name({}, {}).partition(TOOLS[1].name)
        onward = words(to_second)[size:] if found else ()
        after = words(second.replace(TOOLS[1].name, NAME))[size:] if found else after
        joint = _shared(after, onward) if onward else _own_end(after, heading, len(ends))
        openings = self._openings()
        return CallFormat(
            openings,
            table.variants("".join(heading)),
            self._with_values(notation),
            table.variants("".join(after[len(ends) : joint])),
            table.variants("".join(onward[joint:]) + to_second[len(to_second.rstrip()) :]) if onward else (),
            "".join(takewhile(lambda word: word.strip() not in SLOTS, after[joint:])),
            table.ends_thinking(self._prompt, openings[0].text),
        )

    def _written(self, *arguments: dict[str, Any], reply: str = "") -> str:
        text = answer_in(self._render(exchange(*arguments, reply=reply)))
        return _IDS.sub(ID, text).replace(TOOLS[0].name, NAME)

    def _after_name(self, *arguments: dict[str, Any]) -> str:
        return self._written(*arguments).partition(NAME)[2]

    def _value(self, value: object) -> str:
        return self._after_name({_FIRST: value}).partition(_FIRST)[2]

    def _with_values(self, notation: Notation) -> Notation:
        if notation.key_opens.strip() == '"':
            return Notation()
        typed = words(notation.key_closes)
        before = [_groups(f"(.*?){_TEXT}", self._value(_TEXT + end))[0] for end in ("", "<&\n")]
        quotes = tuple(dict.fromkeys("".join(words(each)[len(typed) :]).strip() for each in before))
        if (at := _shared(typed, words(before[0]))) < len(typed):
            found = {name: words(self._value(value))[at] for name, value in _SAMPLES.items()}
            slotted = "".join((*typed[:at], TYPE, *typed[at + 1 :]))
            notation = replace(notation, key_closes=slotted, type_words=tuple(found.items()))
        if quotes[0] in ('"', "'"):
            quotes = (*quotes, *{"'", '"'} - {*quotes})
        notation = replace(notation, key_quotes=("",), quotes=quotes, python=True)
        opens, inside = _groups(f"(.*?){_SECOND}(.*?){_TEXT}", self._value({_SECOND: [_TEXT]}))
        if "{" not in opens:
            item_key = _groups(r".*?(\w+)\W*$", inside)[0]
            return replace(notation, item_key=item_key, inner=Notation(python=True))
        key_quote, quote = opens.rpartition("{")[2].strip(), inside.rpartition("[")[2].strip()
        inner_quotes = dict.fromkeys([quote, '"', *(quotes if not notation.bare else ())])
        inner = Notation(
            key_quotes=tuple(dict.fromkeys([key_quote, '"'])), quotes=tuple(inner_quotes), python=True
        )
        return replace(notation, inner=inner)

    def _openings(self) -> tuple[Opening, ...]:
        """What comes before the first name: at the start of an answer, and after some text."""
        answers, prompt = self._answers, self._prompt
        before, found, _ = self._written({}, reply=REPLY).partition(NAME)
        if found and REPLY in before:
            later = self._past_markers(before.rpartition(REPLY)[2])
        else:
            written = words(self._written({}).partition(NAME)[0])
            later = self._past_markers("".join(written[_shared(written, words(prompt)) :]))
        later = re.sub(r"^\s+(?!\w)|^\n+", "", later)
        starts = ("".join(words(later)[:size]) for size in range(len(words(later)), 0, -1))
        first = later.removeprefix(next((each for each in starts if prompt.rstrip().endswith(each)), ""))
        literals = {first: False}
        if answers.header_opens and answers.reply_prompt and answers.header_opens[0] in prompt:
            restart = prompt[prompt.rfind(answers.header_opens[0]) :]  # a later message's header starts alike
            literals[restart + first] = False
        literals[later] = not later.lstrip().startswith(answers.header_opens)
        talk = [Message("user", QUESTION), Message("assistant", REPLY, THOUGHT), Message("user", QUESTION)]
        plain = self._render(talk).partition(QUESTION)[2].rpartition(QUESTION)[0] + prompt
        plain += " ".join((*answers.markers, answers.reply_prompt))
        openings = (
            _opening(text, literals[each], plain) for each in literals for text in table.variants(each)
        )
        return tuple(dict.fromkeys(openings))

    def _past_markers(self, text: str) -> str:
        answers = self._answers
        own = {*answers.markers} - ({*answers.header_opens} - {*answers.header_closes})
        while marker := next((each for each in own if text.lstrip().startswith(each)), None):
            text = text.lstrip().removeprefix(marker)
        return text


def _opening(text: str, may_follow_text: bool, plain: str) -> Opening:
    """Its first tag that `plain` answers lack proves a call, or else all of it. Bare JSON proves nothing."""
    is_json = text.startswith(("{", "[{"))
    tags = [each for each in _TAG.finditer(text) if each[0] not in plain]
    trigger = text[: tags[0].end()] if tags else "" if is_json or text.strip() in plain else text
    return Opening(text, trigger, may_follow_text and not is_json and bool(text))


def _groups(pattern: str, text: str) -> tuple[str, ...]:
    if found := re.match(pattern, text, re.DOTALL):
        return found.groups()
    raise ValueError(text)


def _shared(one: Words, other: Words) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a.strip() != b.strip()), min(len(one), len(other)))


def _border(text: Words) -> Words:
    """The longest start that is also its end."""
    return next((text[:size] for size in range(len(text) // 2, 0, -1) if text[:size] == text[-size:]), ())


def _own_end(after: Words, heading: Words, start: int) -> int:
    """With no second call to compare, a call ends with its braces. An object around the name has two."""
    return start + (heading[:1] == ('"',) and after[start].strip() == "}")
