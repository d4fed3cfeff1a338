"""Messages and tools in the shape that chat templates expect."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, groupby
from typing import Any

from outrider.prompting.message import Message, Tool, ToolCall

Escape = Callable[[str], str]


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Many templates insist that roles alternate, which an answer stopped before its first word breaks."""
    turns: list[Message] = []
    kept = (m for m in messages if m.role in ("user", "tool") or m.content or m.tool_calls or m.thinking)
    for role, same in groupby(kept, key=lambda message: message.role):
        group = list(same)
        if role == "tool" or len(group) == 1:
            turns += group
        else:
            content = "\n\n".join(each.content for each in group if each.content)
            thinking = "\n\n".join(each.thinking for each in group if each.thinking)
            calls = tuple(call for each in group for call in each.tool_calls)
            turns.append(replace(group[-1], content=content, thinking=thinking, tool_calls=calls))
    spoken = [each for each in turns if each.role != "assistant" or each.content or each.tool_calls]
    return turns if len(spoken) == len(turns) else alternating(spoken)


def in_call_order(messages: Sequence[Message]) -> list[Message]:
    """Results straight after their calls, and in the same order: most templates show no ids."""
    turns: list[Message] = []
    made: list[ToolCall] = []
    after: list[Message] = []

    def close() -> None:
        places = {call.id: index for index, call in enumerate(made)}
        results = [each for each in after if each.role == "tool"]
        given = {each.tool_call_id for each in results}
        if results and len(places) == len(made) and given <= places.keys():
            results += [Message("tool", "(no result)", tool_call_id=each) for each in places.keys() - given]
            results.sort(key=lambda each: places[each.tool_call_id])
        turns.extend([*results, *(each for each in after if each.role != "tool")] if made else after)
        made.clear()
        after.clear()

    for message in messages:
        if message.role != "assistant":
            after.append(message)
            continue
        if after:
            close()
        turns.append(message)
        made += message.tool_calls
    close()
    return turns


def one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    """Calls that were made together, as if each had waited for the result of the one before."""
    turns: list[Message] = []
    waiting: list[ToolCall] = []
    for message in messages:
        if message.role == "assistant":
            waiting = list(reversed(message.tool_calls[1:]))
        elif message.role == "tool" and waiting and turns[-1].role == "tool":
            turns.append(Message("assistant", "", tool_calls=(waiting.pop(),)))
        turns.append(replace(message, tool_calls=message.tool_calls[:1]))
    return turns


def as_tool(tool: Tool, escape: Escape) -> Any:
    parameters = {"type": "object", "properties": {}} | tool.parameters
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return escaped({"type": "function", "function": function}, escape)


def as_turns(messages: Sequence[Message], escape: Escape, source: str) -> Any:
    numbers = count()

    def shown_id(call: ToolCall) -> str:
        if "<|tool_call_argument_begin|>" in source:  # Kimi's ids are all that names the tool
            return f"functions.{call.name}:{next(numbers)}"
        if "length 9" in source and not (len(call.id) == 9 and call.id.isalnum()):  # Mistral
            return hashlib.sha256(call.id.encode(errors="replace")).hexdigest()[:9]
        return call.id

    made: dict[str, tuple[str, str]] = {}
    turns = []
    for message in messages:
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.role == "assistant":
            turn["reasoning_content"] = message.thinking
            if message.thinking and not (message.content and message.tool_calls):  # gpt-oss refuses all three
                turn["thinking"] = message.thinking
        for call in message.tool_calls:
            made[call.id] = shown_id(call), call.name
            function = {"name": call.name, "arguments": _arguments(call)}
            turn.setdefault("tool_calls", []).append(
                {"id": made[call.id][0], "type": "function", "function": function}
            )
        if message.role == "tool":
            unknown = ToolCall("", "", message.tool_call_id)
            turn["tool_call_id"], turn["name"] = made.get(unknown.id) or (shown_id(unknown), "")
        turns.append(turn)
    return escaped(turns, escape)


def _arguments(call: ToolCall) -> dict[str, Any]:
    """A client sends a broken call back with every later request, so it cannot be refused."""
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(call.arguments.strip() or "{}"), dict):
            return arguments
    return {"invalid_json": call.arguments}


def escaped(value: Any, escape: Escape) -> Any:
    if isinstance(value, dict):
        return {escape(key): escaped(each, escape) for key, each in value.items()}
    if isinstance(value, list):
        return [escaped(each, escape) for each in value]
    return escape(value) if isinstance(value, str) else value
