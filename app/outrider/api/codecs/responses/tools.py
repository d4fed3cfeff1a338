"""A model knows only functions. Namespaces are flattened, and a custom tool takes its text as an argument."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from outrider.api.codecs import fields
from outrider.api.codecs.base import Json
from outrider.api.errors import invalid, unsupported
from outrider.prompting.message import Tool

_DROPPED = ("web_search", "tool_search", "image_generation")  # Codex offers them unasked
_TAKES_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}
_TEXT_OPENS = re.compile(r'\s*\{\s*"input"\s*:\s*"')
_STRING_BODY = re.compile(r'(?:[^"\\]+|\\.)*+')


class _TextFormat(Struct):
    syntax: str = ""
    definition: str = ""


class ResponseTool(Struct):
    type: str
    name: str = ""
    namespace: str | None = None  # in a tool_choice
    description: str | None = None
    parameters: Json | None = None
    format: _TextFormat | None = None
    tools: list["ResponseTool"] = []


class Declared(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None
    is_custom: bool


class FlatTools:
    def __init__(self) -> None:
        self.declared: dict[str, Declared] = {}  # by the name that the model sees
        self.tools: list[Tool] = []

    def add(self, entries: Sequence[ResponseTool], place: str, within: ResponseTool | None = None) -> None:
        for index, entry in enumerate(entries):
            here = f"{place}[{index}]"
            if entry.type == "namespace" and not within:
                self.add(entry.tools, f"{here}.tools", entry)
            elif entry.type in ("function", "custom"):
                # What is said of the namespace is said once.
                preface = within.description if within and not index else None
                self._add_one(entry, here, within.name if within else None, preface)
            elif not entry.type.startswith(_DROPPED):
                raise unsupported(here, f"A tool of the type '{entry.type[:50]}'")

    def _add_one(self, entry: ResponseTool, place: str, namespace: str | None, preface: str | None) -> None:
        if not entry.name:
            raise invalid(f"{place}.name", f"{place} has no name.")
        name, declared = (
            flat_name(entry.name, namespace),
            Declared(entry.name, namespace, entry.type == "custom"),
        )
        if self.declared.setdefault(name, declared) != declared:
            raise invalid(f"{place}.name", f"Two different tools would both be called '{name[:100]}'.")
        about = [preface, entry.description]
        if declared.is_custom:
            about.append("To call it here, give that text as the string argument `input`.")
            if entry.format and entry.format.definition:
                about.append(
                    f"The text follows this {entry.format.syntax} grammar:\n{entry.format.definition}"
                )
        schema = _TAKES_TEXT if declared.is_custom else entry.parameters or {}
        schema = fields.checked_schema(schema, f"{place}.parameters")
        self.tools.append(Tool(name, "\n\n".join(filter(None, about)), schema))


def flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


class CustomText:
    """A custom tool's text, out of its arguments as they stream. No piece of those cuts an escape."""

    def __init__(self) -> None:
        self._before: str | None = ""  # None once the string has opened
        self._has_closed = False

    def feed(self, piece: str) -> str:
        if self._before is not None:
            self._before += piece
            if not (opening := _TEXT_OPENS.match(self._before)):
                return ""
            piece, self._before = self._before[opening.end() :], None
        if self._has_closed or not (inside := _STRING_BODY.match(piece)):
            return ""
        self._has_closed = inside.end() < len(piece)
        return str(json.loads(f'"{inside[0]}"'))
