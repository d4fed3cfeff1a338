"""Splits an answer into thinking, reply and tool calls as it streams, however it is cut up."""

import re
import secrets
from collections.abc import Iterable
from typing import Literal

from outrider.prompting.calls import CALL_FORMATS, Calls
from outrider.prompting.deltas import CallArguments, CallStart, Delta, Text
from outrider.prompting.deltas import Part as Part
from outrider.prompting.formats import FORMATS, RAW, Format
from outrider.prompting.message import ToolCall

_MOST_SPACE, _LONGEST_HEADER = 64, 256  # so that little is ever held back
_SPACE = re.compile(rf"\s{{0,{_MOST_SPACE}}}")
_SPACE_AFTER_MARKER = re.compile(rf"\s{{0,{_MOST_SPACE - 1}}}\n| ?")  # a first line keeps its indentation
_HEADER_WORDS = " assistant analysis commentary final json thought to="
_OPENING_QUOTE = re.compile(r"[\s(][`'\"“]")
_STRING_MARK = re.compile(r'\\.|(")')
# With no format known, these first markers are distinctive enough to tell it.
_TELLING = {
    marker: each
    for each in FORMATS.values()
    for marker in (*each.opens, *each.reply_opens, *each.header_opens)
    if marker.startswith("<|") or (marker in each.opens and marker[0] in "<[")
}


def unfinished(text: str, markers: Iterable[str], start: int = 0) -> int:
    """Where the longest end of the text begins that could still grow into one of the markers."""
    first = len(text)
    for marker in markers:
        at = text.find(marker[0], max(start, len(text) - len(marker) + 1), first)
        while at >= 0 and not marker.startswith(text[at:]):
            at = text.find(marker[0], at + 1, first)
        first = first if at < 0 else at
    return first


class AnswerReader:
    """Deltas are never taken back. `reply` is, once, if a closing tag shows that it was thinking."""

    def __init__(
        self, answer_format: str = "", opens_thinking: bool = False, calls: Calls | None = None
    ) -> None:
        self.length = 0
        self.tool_calls: list[ToolCall] = []
        self._format = FORMATS.get(answer_format, FORMATS["think"] if opens_thinking else None)
        self._calls, self._call_format = calls, CALL_FORMATS[calls.format] if calls else None
        self._state: Part | Literal["call"] = "thinking" if opens_thinking else "reply"
        self._leading = (
            answer_format != RAW or calls is not None
        )  # no text since the start, or the last marker
        self._marked = opens_thinking
        self._may_open, self._may_be_thinking = True, not opens_thinking
        self._reply_opened = self._new_section = False
        self._texts: dict[str, list[str]] = {"thinking": [], "reply": [], "call": []}
        self._spans: dict[Part, list[slice]] = {"thinking": [], "reply": []}
        self._deltas: list[Delta] = []
        # `_held[_at:]` is unread. `_held` starts at `_offset` in the answer, and a forced call before it.
        self._held = calls.begun if calls else ""
        self._at, self._offset = 0, -len(self._held)
        self._call_start, self._call_opening = 0, ""

    @property
    def thinking(self) -> str:
        return "".join(self._texts["thinking"])

    @property
    def reply(self) -> str:
        return "".join(self._texts["reply"])

    @property
    def still_thinking(self) -> bool:
        return self._state == "thinking"

    def spans(self, part: Part) -> list[slice]:
        """Where each character of a part is in the answer. A break between two sections lies on a marker."""
        return list(self._spans[part])

    def feed(self, text: str) -> list[Delta]:
        self.length += len(text)
        self._held += text
        return self._read(False)

    def finish(self) -> list[Delta]:
        """Gives up what was held back in case it became a marker."""
        return self._read(True)

    def _read(self, final: bool) -> list[Delta]:
        while self._read_lead(final) if self._leading else self._read_body(final):
            pass
        if final and self._state == "call":
            self._end_call("")
        done = max(0, self._at - 2)  # two characters stay, to tell whether a marker is being quoted
        self._held, self._at, self._offset = self._held[done:], self._at - done, self._offset + done
        deltas, self._deltas = self._deltas, []
        return deltas

    def _read_lead(self, final: bool) -> bool:
        """The markers that may come before any text. False when it takes more text to tell."""
        held, form, call = self._held, self._format, self._call_format
        start = _end_of(_SPACE, held, self._at)
        markers = [*_TELLING]
        if form:
            markers = [*form.header_opens, *form.closes, *form.reply_opens, *form.opens * self._may_open]
            markers += [each for each in form.reply_closes if self._closes_reply(each)]
        if call and (self._state != "thinking" or call.ends_thinking):
            markers += [*call.openings, *"{" * call.bare]
        marker = next((each for each in markers if held.startswith(each, start)), None)
        if marker is None:
            if not final and unfinished(held, markers, start) == start:
                return False
            if self._marked:
                self._at = start if start == len(held) else _end_of(_SPACE_AFTER_MARKER, held, self._at)
            self._leading = False
        elif call and marker in (*call.openings, "{"):
            self._begin_call(start, marker if marker == call.opens else "")
        else:
            form = self._format = form or _TELLING[marker]
            if marker in form.header_opens:
                return self._read_header(form, start, final)
            self._at, self._marked = start + len(marker), True
            self._state = "thinking" if marker in form.opens else "reply"
            self._may_open = self._may_be_thinking = False
            self._reply_opened |= marker in form.reply_opens
        return True

    def _read_header(self, form: Format, start: int, final: bool) -> bool:
        header, call = self._held[start : start + _LONGEST_HEADER], self._call_format
        if found := _any_of(form.header_closes).search(header):
            header = header[: found.end()]
            if call and call.in_header and call.opens in header:
                self._begin_call(start, header)
                self._texts["call"].append(header)
            else:
                self._state = "thinking" if re.search(form.thinking_header, header) else "reply"
                self._at, self._marked = start + len(header), True
        elif len(header) == _LONGEST_HEADER or (final and not _is_cut_header(header)):
            self._leading = False
            self._take(start + 1)  # it only looked like one, and must not be met again
        elif final:
            self._at, self._leading = len(self._held), False
        else:
            return False
        return True

    def _read_body(self, final: bool) -> bool:
        """Text up to the next marker. False when there is none yet."""
        held, markers = self._held, self._endings()
        found = _any_of(markers).search(held, self._at)
        if not found:
            end = len(held)
            if markers and not final:
                end = self._before_space(unfinished(held, markers, self._at))
            self._take(end)
            return False
        marker, call, form = found[0], self._call_format, self._format or Format()
        self._take(self._before_space(found.start()))
        if self._is_mentioned(marker, found.start()):
            self._take(found.end())
        elif self._state == "call":
            again = call and marker == call.opens
            self._take(found.start())
            self._at = found.start() if again else found.end()
            self._end_call("" if again else marker)
        elif call and marker in call.openings:
            self._begin_call(found.start(), marker if marker == call.opens else "")
        else:
            if self._state == "reply" and marker not in form.reply_closes:
                self._texts["thinking"], self._texts["reply"] = self._texts["reply"], []
                self._spans = {"thinking": self._spans["reply"], "reply": []}
            self._at = found.start() if marker in (*form.header_opens, *form.reply_opens) else found.end()
            self._end_section()
        return True

    def _endings(self) -> tuple[str, ...]:
        form, call = self._format or Format(), self._call_format
        if call and self._state == "call":
            return form.reply_closes if call.in_header else (call.closes or call.opens,)
        calling = call.openings if call else ()
        if self._state == "thinking":
            return form.closes + (calling if call and call.ends_thinking else ())
        unopened = form.closes if self._may_be_thinking else ()
        return (*filter(self._closes_reply, form.reply_closes), *unopened, *calling)

    def _closes_reply(self, marker: str) -> bool:
        return self._reply_opened or not marker.startswith("</")  # else it may be the reply's own XML

    def _is_mentioned(self, marker: str, at: int) -> bool:
        before, form = self._held[max(0, at - 2) : at], self._format or Format()
        if self._state == "call":
            body = "".join(self._texts["call"])
            in_string = _STRING_MARK.findall(body).count('"') % 2 == 1
            return in_string and not (self._calls and self._calls.parse(body))
        quoted = bool(_OPENING_QUOTE.fullmatch(before))
        if self._state == "thinking" or marker not in form.closes or marker in form.reply_closes:
            return quoted
        # A closing tag with no opening one: it is real unless a sentence or a piece of code is about it.
        self._may_be_thinking, reply = False, self.reply
        in_code = len(re.findall("`+", reply)) % 2 == 1
        return quoted or in_code or before.endswith(" ") or any(each in reply for each in form.opens)

    def _before_space(self, end: int) -> int:
        text = self._held[max(self._at, end - _MOST_SPACE) : end]
        return end - (len(text) - len(text.rstrip()))

    def _take(self, end: int) -> None:
        text, start, self._at = self._held[self._at : end], self._offset + self._at, end
        if self._state == "call":
            self._texts["call"].append(text)
        else:
            self._add(self._state, text, start)

    def _add(self, part: Part, text: str, start: int) -> None:
        text, start = text[max(0, -start) :], max(0, start)
        if not text:
            return
        spans = self._spans[part]
        if self._new_section and spans:
            text, start = f"\n\n{text}", start - 2
        self._new_section = False
        end = start + len(text)
        spans.append(slice(spans.pop().start if spans and spans[-1].stop == start else start, end))
        self._texts[part].append(text)
        self._deltas.append(Text(part, text))

    def _begin_call(self, start: int, opening: str) -> None:
        self._state, self._leading, self._at = "call", False, start + len(opening)
        self._call_start, self._call_opening = self._offset + start, opening

    def _end_call(self, closing: str) -> None:
        assert self._calls and self._call_format
        body, self._texts["call"] = "".join(self._texts["call"]), []
        found = [ToolCall(*each, secrets.token_hex(12)) for each in self._calls.parse(body)]
        self.tool_calls += found
        for call in found:
            self._deltas += CallStart(call.id, call.name), CallArguments(call.arguments), call
        if not found:  # cut short or malformed, so it is shown as it was written
            self._new_section, opening = True, self._call_opening
            if self._call_format.in_header:
                self._add("reply", body[len(opening) :], self._call_start + len(opening))
            else:
                self._add("reply", opening + body + closing, self._call_start)
        self._end_section()

    def _end_section(self) -> None:
        self._state, self._may_open, self._may_be_thinking = "reply", False, False
        self._leading = self._marked = self._new_section = True


def read_answer(
    text: str, answer_format: str = "", opens_thinking: bool = False, calls: Calls | None = None
) -> AnswerReader:
    reader = AnswerReader(answer_format, opens_thinking, calls)
    reader.feed(text)
    reader.finish()
    return reader


def _is_cut_header(text: str) -> bool:
    words = re.sub(r"<\|[^>]*>?|<$", " ", text).split()
    known = all(word.startswith("to=") or f" {word}" in _HEADER_WORDS for word in words)
    return known and text.startswith("<|")


def _any_of(markers: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, markers)) or "(?!)")


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
