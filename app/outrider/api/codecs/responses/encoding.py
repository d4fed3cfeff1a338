"""A response, item by item or whole."""

import json
import secrets
import time
from collections.abc import Mapping
from itertools import count

from outrider.api.codecs.base import Encoder, Json, thinking_tokens
from outrider.api.codecs.openai_errors import error_body
from outrider.api.codecs.responses.tools import CustomText, Declared
from outrider.api.errors import ApiError
from outrider.prompting.deltas import CallArguments, CallStart, Delta, Text
from outrider.prompting.message import ToolCall
from outrider.records import Answer, PromptFacts

_ITEMS = {"thinking": "reasoning", "reply": "message"}
_ID_PREFIXES = {"reasoning": "rs", "message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}
# For each type of item, the name of its text's events, and the field that holds the text when it is done.
_TEXTS = {
    "reasoning": ("reasoning_text", "text"),
    "message": ("output_text", "text"),
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


class _OutputItem:
    def __init__(self, kind: str, **head: str) -> None:
        self.kind, self.id = kind, f"{_ID_PREFIXES[kind]}_{secrets.token_hex(12)}"
        self.is_call = kind not in _ITEMS.values()
        self.pieces: list[str] = []
        self._head = head

    def part(self) -> Json:
        more: Json = {"annotations": []} if self.kind == "message" else {}
        return {"type": _TEXTS[self.kind][0], "text": "".join(self.pieces), **more}

    def body(self, status: str) -> Json:
        body: Json = {"id": self.id, "type": self.kind, "status": status, **self._head}
        if self.is_call:
            return body | {_TEXTS[self.kind][1]: "".join(self.pieces)}
        own: Json = {"role": "assistant"} if self.kind == "message" else {"summary": []}
        return body | own | {"content": [self.part()] if self.pieces else []}


class ResponseEncoder(Encoder):
    names_events = True

    def __init__(self, stream: bool, echo: Json, declared: Mapping[str, Declared]) -> None:
        """`echo` is what a response repeats of its request."""
        super().__init__(stream)
        self._declared, self._numbers = declared, count()
        self._head: Json = {"id": f"resp_{secrets.token_hex(12)}", "object": "response", "store": False}
        self._head |= {"created_at": int(time.time()), "error": None, "incomplete_details": None}
        self._head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []} | echo
        self._done: list[Json] = []
        self._open: _OutputItem | None = None
        self._custom_text = CustomText()

    def opening(self, facts: PromptFacts) -> list[Json]:
        return [self._event("created", response=self._response("in_progress")), *self.pings()]

    def pings(self) -> list[Json]:
        return [self._event("in_progress", response=self._response("in_progress"))]

    def add(self, delta: Delta) -> list[Json]:
        if isinstance(delta, Text):
            goes_on = self._open and self._open.kind == _ITEMS[delta.part]
            return ([] if goes_on else self._start(_OutputItem(_ITEMS[delta.part]))) + self._grow(delta.text)
        if isinstance(delta, CallStart):
            self._custom_text = CustomText()
            return self._start(self._call(delta))
        assert self._open
        is_custom = self._open.kind == "custom_tool_call"
        if isinstance(delta, CallArguments):
            return self._grow(self._custom_text.feed(delta.text) if is_custom else delta.text)
        assert isinstance(delta, ToolCall)
        self._open.pieces = [json.loads(delta.arguments)["input"] if is_custom else delta.arguments]
        return self._finish("completed")

    def closing(self, answer: Answer) -> list[Json]:
        # Codex runs a call as soon as it is done, so one that was cut never is.
        events = [] if self._open and self._open.is_call else self._finish(_status(answer))
        return [*events, self._event(_status(answer), response=self._ended(answer))]

    def failing(self, error: ApiError) -> list[Json]:
        """The first makes OpenAI's packages raise. Codex reads only the second."""
        body = error_body(error)
        said = {"code": error.code or "server_error", "message": body["error"]["message"]}
        first = {"type": "error", "sequence_number": next(self._numbers), **said, **body}
        return [first, self._event("failed", response=self._response("failed") | {"error": said})]

    def whole(self, answer: Answer) -> Json:
        reading = answer.reading
        for text in (Text("thinking", reading.thinking), Text("reply", reading.reply)):
            if text.text:
                self.add(text)
        for call in reading.tool_calls:
            self.add(CallStart(call.id, call.name))
            self.add(call)
        self._finish(_status(answer))
        return self._ended(answer)

    def _call(self, start: CallStart) -> _OutputItem:
        tool = self._declared[start.name]
        namespace = {"namespace": tool.namespace} if tool.namespace else {}
        kind = "custom_tool_call" if tool.is_custom else "function_call"
        return _OutputItem(kind, call_id=f"call_{start.id}", name=tool.name, **namespace)

    def _start(self, item: _OutputItem) -> list[Json]:
        events = self._finish("completed")
        self._open = item
        added = self._event("output_item.added", output_index=len(self._done), item=item.body("in_progress"))
        return [*events, added, *self._part_events(item, "added")]

    def _grow(self, text: str) -> list[Json]:
        assert self._open
        self._open.pieces.append(text)
        return [self._text_event(self._open, "delta", {"delta": text})] if text else []

    def _finish(self, status: str) -> list[Json]:
        item, self._open = self._open, None
        if item is None:
            return []
        events = [
            self._text_event(item, "done", {_TEXTS[item.kind][1]: "".join(item.pieces)}),
            *self._part_events(item, "done"),
            self._event("output_item.done", output_index=len(self._done), item=item.body(status)),
        ]
        self._done.append(item.body(status))
        return events

    def _text_event(self, item: _OutputItem, step: str, text: Json) -> Json:
        more: Json = {"logprobs": []} if item.kind == "message" else {}
        return self._event(f"{_TEXTS[item.kind][0]}.{step}", **self._place(item), **text, **more)

    def _part_events(self, item: _OutputItem, step: str) -> list[Json]:
        if item.is_call:
            return []
        return [self._event(f"content_part.{step}", **self._place(item), part=item.part())]

    def _place(self, item: _OutputItem) -> Json:
        place = {"item_id": item.id, "output_index": len(self._done)}
        return place if item.is_call else place | {"content_index": 0}

    def _event(self, name: str, **content: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **content}

    def _response(self, status: str) -> Json:
        return self._head | {"model": self.model, "status": status, "output": list(self._done)}

    def _ended(self, answer: Answer) -> Json:
        read, written = answer.prompt.tokens, len(answer.tokens)
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": thinking_tokens(answer)},
            "total_tokens": read + written,
        }
        why = None if answer.stop == "end" else {"reason": "max_output_tokens"}
        return self._response(_status(answer)) | {"incomplete_details": why, "usage": usage}


def _status(answer: Answer) -> str:
    return "completed" if answer.stop == "end" else "incomplete"
