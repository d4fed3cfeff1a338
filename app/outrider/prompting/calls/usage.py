"""All that it takes to use tools with one template: its format, and what it must be helped to show."""

import json
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from outrider.errors import InputError
from outrider.prompting.calls import table
from outrider.prompting.calls.format import CallFormat, Calls
from outrider.prompting.calls.learning import REPLY, TOOLS, answer_in, exchange, learn_format
from outrider.prompting.calls.literals import ID, NAME
from outrider.prompting.calls.reader import CallReader
from outrider.prompting.formats import Format
from outrider.prompting.message import Message, Prompt, Tool, ToolCall
from outrider.prompting.schemas import inlined, mended, with_nullable
from outrider.prompting.template import ChatTemplate
from outrider.prompting.turns import alternating, one_call_a_turn

_PROOF = {"text": "one two", "count": 3, "more": {"list": ["a", "b"], "flag": True}}
_PROOF_TYPES = {"text": {"type": "string"}, "count": {"type": "integer"}, "more": {"type": "object"}}


class ToolUse:
    def __init__(
        self,
        template: ChatTemplate,
        answers: Format,
        special_texts: Container[str],
        variables: dict[str, Any],
    ) -> None:
        self._variables = variables
        for writer in ("", table.writer_for(template.source, special_texts)):
            self.template = template.writing_calls(writer) if writer else template
            if (found := learn_format(self._render, answers)) and self._reads_back(found):
                break
        else:
            raise InputError(
                "This model's chat template has no format for tool calls that Outrider knows. "
                "Leave the tools out, or load a model such as Qwen3, Llama 3 or gpt-oss."
            )
        self.format: CallFormat = found
        self._text_hides_calls = TOOLS[0].name not in answer_in(self._render(exchange({}, reply=REPLY)))
        question = exchange()[:1]
        self._shows_tools = TOOLS[0].name in self._render(question)
        inside = {"type": "object", "properties": {"inner_key": {"type": "string", "description": "Any"}}}
        optional = {"one": {"anyOf": [inside, {"type": "null"}]}, "other": {"type": ["string", "null"]}}
        shown = self._render(question, [Tool("probe", "", {"properties": optional})])
        self._shows_choices = "inner_key" in shown or not self._shows_tools
        self._takes_question_after_result = bool(self._render([*exchange({}), *question]))

    def calls(self, prompt: Prompt, tools: Sequence[Tool]) -> Calls | None:
        allowed = tuple(
            each for each in tools if prompt.allowed_tools is None or each.name in prompt.allowed_tools
        )
        if prompt.tool_choice == "none" or not allowed:
            return None
        return Calls(self.format, allowed, prompt.tool_choice == "required", prompt.parallel_calls)

    def shown(self, tools: Sequence[Tool]) -> list[Tool]:
        schemas = (inlined(each.parameters) for each in tools)
        schemas = (each if self._shows_choices else with_nullable(each) for each in schemas)
        return [replace(tool, parameters=schema) for tool, schema in zip(tools, schemas, strict=True)]

    def history(self, messages: Sequence[Message], shown: Sequence[Tool]) -> list[Message]:
        """As the template can show it."""
        turns = alternating(messages)
        if self._text_hides_calls:
            turns = [replace(each, content="") if each.tool_calls else each for each in turns]
        if not self._takes_question_after_result:
            for at in reversed(range(1, len(turns))):
                if (turns[at - 1].role, turns[at].role) == ("tool", "user"):
                    turns.insert(at, Message("assistant", "OK."))
        if shown and not self._shows_tools:
            turns.insert(turns[0].role == "system", self._introduction(shown))
        return turns if self.format.betweens else one_call_a_turn(turns)

    def _introduction(self, tools: Sequence[Tool]) -> Message:
        lines = [
            json.dumps(
                {"name": t.name, "description": t.description, "parameters": t.parameters}, ensure_ascii=False
            )
            for t in tools
        ]
        form, notation = self.format, self.format.arguments
        parts = form.openings[0].text, NAME, form.headings[0], "...", notation.ends, form.tails[0]
        sample = "".join(parts).replace(NAME, "tool_name").replace(ID, "0").strip()
        return Message(
            "system", "\n".join(["You can call these tools:", *lines, "", "Write a call so:", sample])
        )

    def _reads_back(self, found: CallFormat) -> bool:
        text = answer_in(self._render(exchange(_PROOF)))
        reader = CallReader(Calls(found, (Tool(TOOLS[0].name, "", {"properties": _PROOF_TYPES}),)))
        opening = found.openings[0].text.replace(ID, "0")
        deltas = reader.feed(opening + text[text.find(TOOLS[0].name) :], final=True)
        return [json.loads(each.arguments) for each in deltas if isinstance(each, ToolCall)] == [_PROOF]

    def _render(self, turns: Sequence[Message], tools: Sequence[Tool] = TOOLS) -> str:
        with suppress(InputError):
            return self.template.render(turns, self._variables, datetime.now(), tools)
        return ""


def offered(prompt: Prompt) -> list[Tool]:
    """The prompt's tools, checked, each with a schema that can be used."""
    by_name = {tool.name: tool for tool in prompt.tools}
    for name in prompt.allowed_tools or ():
        if name not in by_name:
            raise InputError(f"The tool '{name[:100]}' was chosen, but is not among the tools.")
    if prompt.tool_choice == "required" and (not by_name or prompt.allowed_tools == ()):
        raise InputError("A tool call is required, but there are no tools.")
    return [
        replace(tool, parameters=mended(tool.parameters, f"the tool '{name[:100]}'") | {"type": "object"})
        for name, tool in by_name.items()
    ]
