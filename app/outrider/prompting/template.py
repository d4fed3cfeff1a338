"""Chat templates. A template is a program that came with a download, so it runs sandboxed and timed."""

import copy
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from types import FrameType
from typing import Any, NoReturn, Self

from jinja2 import ChainableUndefined, Template, TemplateError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from outrider.errors import InputError
from outrider.prompting.message import Message, Tool
from outrider.prompting.turns import alternating, as_tool, as_turns, escaped

TIME_LIMIT_SECONDS = 3.0
_LONGEST_TEXT = 2**26
_PICK_ANOTHER = "Pick a built-in template instead."


class _LimitError(Exception):
    pass


class _Generation(Extension):
    """Transformers' `{% generation %}` marks the assistant's text for training. It prints as it is."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(SandboxedEnvironment):
    """As lenient as llama.cpp's Jinja, for which many templates are written. They get copies to change."""

    # A product or a power can run for minutes inside a single bytecode, where the time limit cannot reach.
    intercepted_binops = frozenset({"*", "**", "+"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+":
            joins_text = isinstance(left, str) or isinstance(right, str)
            return _as_text(left) + _as_text(right) if joins_text else left + right
        sizes = [abs(each) if isinstance(each, int | float) else len(each) for each in (left, right)]
        if sizes[0] * sizes[1] > _LONGEST_TEXT or (operator == "**" and sizes[1] > 64):
            raise _LimitError("builds a value that is too large")
        return super().call_binop(context, operator, left, right)

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise SecurityError(attribute)  # Jinja would print nothing and carry on


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, default=_as_plain, **options)


def _as_plain(value: Any) -> list[Any] | None:
    return None if isinstance(value, Undefined) else list(value)


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, str | Undefined) else "" if value is None else _to_json(value)


@contextmanager
def _time_limit() -> Iterator[None]:
    # The thread's own time decides, so being suspended costs nothing. The other clock is quicker to read.
    earliest, deadline = time.monotonic() + TIME_LIMIT_SECONDS, time.thread_time() + TIME_LIMIT_SECONDS

    def trace(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        if time.monotonic() > earliest and time.thread_time() > deadline:
            raise _LimitError(f"ran for more than {TIME_LIMIT_SECONDS:g} seconds")
        return trace if frame.f_code.co_filename == "<template>" else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


class ChatTemplate:
    def __init__(self, source: str, bos_text: str, eos_text: str) -> None:
        self.source = source
        self._environment = environment = _Sandbox(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
            undefined=ChainableUndefined,
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise_exception, bos_token=bos_text, eos_token=eos_text)
        self._writer: Template | None = None
        try:
            with _time_limit():
                self._template = environment.from_string(source)
        except (TemplateError, _LimitError, RecursionError, SyntaxError) as error:
            raise InputError(
                f"The model's chat template cannot be read ({error}). {_PICK_ANOTHER}"
            ) from error

    def writing_calls(self, writer: str) -> Self:
        """For a template that leaves calls out: this one writes `calls` into a message's text."""
        other = copy.copy(self)
        other._writer = self._environment.from_string(writer)
        return other

    def render(
        self,
        messages: Sequence[Message],
        variables: dict[str, Any],
        now: datetime,
        tools: Sequence[Tool] = (),
        escape: Callable[[str], str] = str,
    ) -> str:
        """The conversation as the model expects it, ending where its answer begins."""

        def render(turns: Sequence[Message]) -> str:
            shown, offered = as_turns(turns, escape, self.source), [as_tool(tool, escape) for tool in tools]
            for turn in shown:
                if self._writer and "tool_calls" in turn:
                    turn["content"] += self._writer.render(calls=turn.pop("tool_calls"))
                elif (
                    "tool_calls" in turn
                    and not turn["content"]
                    and "and message['content'] is none" in self.source
                ):
                    turn["content"] = None  # DeepSeek R1 shows no calls otherwise
            values = escaped(variables, escape) | {"messages": shown, "add_generation_prompt": True}
            values |= {"strftime_now": now.strftime} | ({"tools": offered} if tools else {})
            if "+ functions" in self.source:  # FireFunction's names
                values |= {"functions": _to_json(offered, indent=2), "datetime": now.strftime("%b %d %Y")}
            with _time_limit():
                return self._template.render(values)

        turns = alternating(messages)
        try:
            if len(turns) < 2 or turns[0].role != "system":
                return render(turns)
            # A template with no system role either refuses the message or drops it without a word.
            try:
                text = render(turns)
                if text != render([Message("system", "?"), *turns[1:]]):
                    return text
            except TemplateError:
                pass
            return render(alternating([Message("user", turns[0].content), *turns[1:]]))
        except InputError:
            raise
        except SecurityError as error:
            raise InputError(
                f"The model's chat template reaches outside its sandbox ({error}). {_PICK_ANOTHER}"
            ) from error
        except _LimitError as error:
            raise InputError(f"The model's chat template was stopped: it {error}. {_PICK_ANOTHER}") from error
        except Exception as error:  # a template can raise whatever Python can
            raise InputError(f"The model's chat template failed: {error}. {_PICK_ANOTHER}") from error
