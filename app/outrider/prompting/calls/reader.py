"""Reads the calls of an answer as they stream."""

import secrets

from outrider.prompting.calls.format import Calls
from outrider.prompting.calls.literals import NAME, UNSURE, Cursor, MalformedError, Reading, match, words
from outrider.prompting.calls.values import Values
from outrider.prompting.deltas import CallArguments, CallStart, Delta, InvalidCall
from outrider.prompting.message import ToolCall
from outrider.prompting.schemas import miss
from outrider.prompting.shapes import Shapes


def call_begins(calls: Calls, text: str, at: int, leading: bool) -> bool | None:
    """None when it takes more text to tell."""
    ends = []
    for opening in calls.format.openings:
        if not (leading or opening.anywhere):
            continue
        end = match(opening.trigger or opening.text, text, at, {})
        if opening.trigger or end < 0:
            ends.append(end)
        else:
            named = [
                (NAME + each, {NAME: tool.name}) for tool in calls.tools for each in calls.format.headings
            ]
            ends += [match(literal, text, end, slots) for literal, slots in named]
    return True if max(ends, default=-1) >= 0 else None if UNSURE in ends else False


class CallReader:
    """One run of calls, from its opening. It stops at the first that is not whole and valid."""

    def __init__(self, calls: Calls) -> None:
        self.ended = False
        self.fault = ""
        self._calls, self._cursor = calls, Cursor()
        self._written: list[str] = []
        self._accounted = 0  # so much of that was calls
        self._arguments: list[str] = []
        self._sent: int | None = None  # pieces of those; None between calls
        self._deltas: list[Delta] = []
        self._reading = self._read()

    @property
    def rest(self) -> str:
        """Once it has ended: the text that was no call."""
        return "".join(self._written)[self._accounted :]

    @property
    def seems_closed(self) -> bool:
        """The text ends as a call does, though a string is still open."""
        form = self._calls.format
        last = words(form.arguments.ends + form.tails[0])[-1].lstrip()
        inside = self._sent is not None and len(last) > 1
        return inside and "".join(self._written[-len(last) - 2 :]).rstrip().endswith(last)

    def feed(self, text: str, final: bool) -> list[Delta]:
        self._written.append(text)
        self._cursor.add(text)
        self._cursor.final = final
        try:
            next(self._reading)
            self._send_arguments()
        except StopIteration:
            self.ended = True
        except (MalformedError, RecursionError) as error:
            self.ended, self.fault = True, f"The model wrote a tool call that cannot be used: {error}."
            self._deltas += [] if self._sent is None else [InvalidCall(self.fault)]
        deltas, self._deltas = self._deltas, []
        return deltas

    def _read(self) -> Reading[None]:
        cursor, form = self._cursor, self._calls.format
        yield from cursor.expect(*_longest_first([each.text for each in form.openings]))
        while True:
            yield from self._read_call()
            self._accounted = cursor.position
            while not self._calls.parallel:  # whatever follows is not wanted
                cursor.at = len(cursor.text)
                self._accounted = cursor.position
                if cursor.final:
                    return
                yield
            if not (yield from cursor.take(*_longest_first(form.betweens))):
                break
        for word in words(form.closing):
            if not (yield from cursor.take(word)):
                break
            self._accounted = cursor.position

    def _read_call(self) -> Reading[None]:
        cursor, form, tools = (
            self._cursor,
            self._calls.format,
            {each.name: each for each in self._calls.tools},
        )
        notation = form.arguments
        follows = [each + then for each in form.headings for then in (notation.key_opens, notation.ends)]
        if (name := (yield from cursor.fill(NAME, tools, follows))) is None:
            raise MalformedError("it names no tool that may be called")
        yield from cursor.expect(*_longest_first(form.headings))
        call_id, schema = secrets.token_hex(12), tools[name].parameters
        self._deltas.append(CallStart(call_id, name))
        self._arguments, self._sent, shapes = ["{"], 0, Shapes(schema)
        yield from Values(cursor, shapes, self._arguments.append).members(notation, shapes.of(schema))
        yield from cursor.expect(*_longest_first(form.tails))
        self._arguments.append("}")
        if reason := miss(arguments := "".join(self._arguments), schema):
            raise MalformedError(f"in the arguments for '{name}', {reason}")
        self._send_arguments()
        self._deltas.append(ToolCall(name, arguments, call_id))
        self._sent = None

    def _send_arguments(self) -> None:
        if self._sent is not None:
            text, self._sent = "".join(self._arguments[self._sent :]), len(self._arguments)
            self._deltas += [CallArguments(text)] if text else []


def _longest_first(literals: list[str] | tuple[str, ...]) -> list[str]:
    return sorted(literals, key=lambda each: -len(words(each)))
