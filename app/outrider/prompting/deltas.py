"""What the reader of an answer gives as it streams.

A call is a `CallStart`, any number of `CallArguments`, then a `ToolCall` if it is whole and valid.
"""

from typing import Literal, NamedTuple

from outrider.prompting.message import ToolCall

Part = Literal["thinking", "reply"]


class Text(NamedTuple):
    part: Part
    text: str


class CallStart(NamedTuple):
    id: str
    name: str


class CallArguments(NamedTuple):
    text: str  # the pieces join to a JSON object, whose last brace waits until the call is known to be valid


class InvalidCall(NamedTuple):
    """The call that was started will not be made. What the model wrote follows as the reply."""

    reason: str


Delta = Text | CallStart | CallArguments | ToolCall | InvalidCall
