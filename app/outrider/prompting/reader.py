"""Splits an answer into thinking, reply and tool calls as it streams, however it is cut up."""

import re
from collections.abc import Iterable

from outrider.prompting.calls.format import Calls
from outrider.prompting.calls.literals import words
from outrider.prompting.calls.reader import CallReader, call_begins
from outrider.prompting.deltas import Delta, InvalidCall, Text
from outrider.prompting.deltas import Part as Part
from outrider.prompting.formats import FORMATS, RAW, Format
from outrider.prompting.message import ToolCall

_MOST_SPACE, _LONGEST_HEADER = 64, 256  # so that little is ever held back
_SPACE = re.compile(rf"\s{{0,{_MOST_SPACE}}}")
_SPACE_AFTER_MARKER = re.compile(rf"\s{{0,{_MOST_SPACE - 1}}}\n| ?")  # a first line keeps its indentation
_HEADER_WORDS = " assistant analysis commentary final json thought to="
_OPENING_QUOTE = re.compile(r"[\s(][`'\"“]")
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
        self,
        answer_format: str = "",
        opens_thinking: bool = False,
        calls: Calls | None = None,
        json_reply: bool = False,
    ) -> None:
        self.length = 0
        self.tool_calls: list[ToolCall] = []
        self.call: CallReader | None = None  # while the answer is in one
        self.call_start = 0
        self.fault = ""  # of a call
        self._format = FORMATS.get(answer_format, FORMATS["think"] if opens_thinking else None)
        self._calls, self._json_reply = calls, json_reply
        openings = calls.format.openings if calls else ()
        self._call_marks = tuple({words(each.text)[0].lstrip() for each in openings if each.anywhere})
        self._state: Part = "thinking" if opens_thinking else "reply"
        self._leading = answer_format != RAW  # no text since the start, or the last marker
        self._marked = opens_thinking
        self._may_open, self._may_be_thinking = True, not opens_thinking
        self._reply_opened = self._new_section = self._cut = False
        self._texts: dict[Part, list[str]] = {"thinking": [], "reply": []}
        self._spans: dict[Part, list[slice]] = {"thinking": [], "reply": []}
        self._deltas: list[Delta] = []
        # `_held[_at:]` is unread, and `_held` starts at `_offset` in the answer.
        self._held, self._at, self._offset = "", 0, 0
        if calls and calls.required:
            self._begin_call(0)

    @property
    def thinking(self) -> str:
        return "".join(self._texts["thinking"])

    @property
    def reply(self) -> str:
        return "".join(self._texts["reply"])

    @property
    def still_thinking(self) -> bool:
        return self._state == "thinking"

    @property
    def in_reply(self) -> bool:
        """Past the markers and blank space before it."""
        return self._state == "reply" and not self._leading and not self.call

    @property
    def reply_start(self) -> int | None:
        """Where in the answer the reply starts, once nothing else can come first but a call."""
        form = self._format or Format()
        unopened = form.reply_prompt and (form.reply_opens or form.header_opens) and not self._reply_opened
        if self._spans["reply"]:
            return int(self._spans["reply"][0].start)
        return None if unopened or self.still_thinking or self.call or self.tool_calls else self.settled

    @property
    def settled(self) -> int:
        """How much of the answer has been given to a part, or passed over."""
        return self._offset + self._at

    def spans(self, part: Part) -> list[slice]:
        """Where each character of a part is in the answer. A break between two sections lies on a marker."""
        return list(self._spans[part])

    def feed(self, text: str) -> list[Delta]:
        self.length += len(text)
        self._held += text
        return self._read(False)

    def finish(self, cut: bool = False) -> list[Delta]:
        """Gives up what was held back in case it became a marker. A call that was `cut` short is dropped."""
        self._cut = cut
        return self._read(True)

    def _read(self, final: bool) -> list[Delta]:
        more = True
        while more:
            if self.call:
                more = self._read_call(self.call, final)
            else:
                more = self._read_lead(final) if self._leading else self._read_body(final)
        done = max(0, self._at - 2)  # two characters stay, to tell whether a marker is being quoted
        self._held, self._at, self._offset = self._held[done:], self._at - done, self._offset + done
        deltas, self._deltas = self._deltas, []
        return deltas

    def _read_lead(self, final: bool) -> bool:
        """The markers that may come before any text. False when it takes more text to tell."""
        held, form = self._held, self._format
        start = _end_of(_SPACE, held, self._at)
        if begins := self._call_begins(start):
            self._begin_call(start)
            return True
        if begins is None and not final:
            return False
        markers = [*_TELLING]
        if form:
            markers = [*form.header_opens, *form.closes, *form.reply_opens, *form.opens * self._may_open]
            markers += [each for each in form.reply_closes if self._closes_reply(each)]
        marker = next((each for each in markers if held.startswith(each, start)), None)
        if marker is None:
            if not final and unfinished(held, markers, start) == start:
                return False
            if self._marked:
                self._at = start if start == len(held) else _end_of(_SPACE_AFTER_MARKER, held, self._at)
            self._leading = False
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
        header = self._held[start : start + _LONGEST_HEADER]
        if found := _any_of(form.header_closes).search(header):
            header = header[: found.end()]
            self._state = "thinking" if re.search(form.thinking_header, header) else "reply"
            self._at, self._marked = start + len(header), True
            self._reply_opened |= self._state == "reply"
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
        marker, start, form = found[0], found.start(), self._format or Format()
        self._take(self._before_space(start))
        if self._is_mentioned(marker, start):
            self._take(found.end())
        elif marker in self._call_marks:
            if begins := self._call_begins(start):
                self._begin_call(start)
            elif not final and (begins is None or unfinished(held, markers, start) == start):
                return False
            else:
                self._take(found.end())
        else:
            if self._state == "reply" and marker not in form.reply_closes:
                self._texts["thinking"], self._texts["reply"] = self._texts["reply"], []
                self._spans = {"thinking": self._spans["reply"], "reply": []}
            self._at = start if marker in (*form.header_opens, *form.reply_opens) else found.end()
            self._end_section()
        return True

    def _endings(self) -> tuple[str, ...]:
        form, calling = self._format or Format(), self._call_marks * self._may_call()
        if self._state == "thinking":
            return form.closes + calling
        if self._json_reply or self.fault:  # a marker in a string is only text
            return ()
        unopened = form.closes if self._may_be_thinking else ()
        return (*filter(self._closes_reply, form.reply_closes), *unopened, *calling)

    def _closes_reply(self, marker: str) -> bool:
        return self._reply_opened or not marker.startswith("</")  # else it may be the reply's own XML

    def _is_mentioned(self, marker: str, at: int) -> bool:
        before, form = self._held[max(0, at - 2) : at], self._format or Format()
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
        part, text, start, self._at = self._state, self._held[self._at : end], self.settled, end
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

    def _may_call(self) -> bool:
        return bool(self._calls and (self._state == "reply" or self._calls.format.ends_thinking))

    def _call_begins(self, at: int) -> bool | None:
        return (
            call_begins(self._calls, self._held, at, self._leading)
            if self._calls and self._may_call()
            else False
        )

    def _begin_call(self, start: int) -> None:
        assert self._calls
        self._state, self._at = "reply", start
        self.call, self.call_start = CallReader(self._calls), self.settled

    def _read_call(self, call: CallReader, final: bool) -> bool:
        deltas, self._at = call.feed(self._held[self._at :], final), len(self._held)
        self.tool_calls += [each for each in deltas if isinstance(each, ToolCall)]
        if final and self._cut and call.fault:
            self._deltas += [each for each in deltas if not isinstance(each, InvalidCall)]
            self.call = None
            return False
        self._deltas += deltas
        if call.ended:
            self.call, self.fault, self._held = None, call.fault, call.rest
            self._at, self._offset = 0, self.length - len(self._held)
            self._end_section()
            self._leading = not self.fault  # then all the rest is shown as it was written
        return call.ended

    def _end_section(self) -> None:
        self._state, self._may_open, self._may_be_thinking = "reply", False, False
        self._leading = self._marked = self._new_section = True


def read_answer(text: str, answer_format: str = "", opens_thinking: bool = False) -> AnswerReader:
    reader = AnswerReader(answer_format, opens_thinking)
    reader.feed(text)
    reader.finish()
    return reader


def _is_cut_header(text: str) -> bool:
    found = re.sub(r"<\|[^>]*>?|<$", " ", text).split()
    known = all(word.startswith("to=") or f" {word}" in _HEADER_WORDS for word in found)
    return known and text.startswith("<|")


def _any_of(markers: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, markers)) or "(?!)")


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
