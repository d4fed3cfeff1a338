"""A message, block by block or whole, and failures in Anthropic's shape."""

import json
import secrets

from outrider.api.codecs.base import Encoder, Json
from outrider.api.errors import ApiError, FullContextError
from outrider.prompting.deltas import CallArguments, CallStart, Delta, Text
from outrider.records import Answer, PromptFacts

_SIGNATURE = "unsigned"  # clients drop thinking that has none, and the model needs it back between calls
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def error_body(error: ApiError) -> Json:
    kind = _ERRORS.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    message = str(error)
    if isinstance(error, FullContextError):  # Claude Code reads the two numbers, and compacts
        most = min(error.context, error.tokens - 1)
        message = f"prompt is too long: {error.tokens} tokens > {most} maximum. {message}"
    return {"type": "error", "error": {"type": kind, "message": message}}


class MessagesEncoder(Encoder):
    names_events = True

    def __init__(self, stream: bool) -> None:
        super().__init__(stream)
        self._index = -1
        self._open: str | None = None  # the type of the block that is being written

    def opening(self, facts: PromptFacts) -> list[Json]:
        usage = {"input_tokens": facts.tokens, "output_tokens": 0}
        message = self._message([]) | {"stop_reason": None, "stop_sequence": None, "usage": usage}
        return [{"type": "message_start", "message": message}]

    def pings(self) -> list[Json]:
        return [{"type": "ping"}]

    def add(self, delta: Delta) -> list[Json]:
        if isinstance(delta, Text):
            kind = "thinking" if delta.part == "thinking" else "text"
            empty = _thinking("", "") if kind == "thinking" else _text("")
            events = [] if self._open == kind else self._start(empty)
            return [*events, self._delta({"type": f"{kind}_delta", kind: delta.text})]
        if isinstance(delta, CallStart):
            return self._start(_tool_use(delta.id, delta.name, "{}"))
        if isinstance(delta, CallArguments):
            return [self._delta({"type": "input_json_delta", "partial_json": delta.text})]
        return self._stop()

    def closing(self, answer: Answer) -> list[Json]:
        # Agents run a tool as soon as its block stops, so that of a call which was cut never does.
        events = [] if self._open == "tool_use" else self._stop()
        ending = {"type": "message_delta", "delta": _ending(answer), "usage": _usage(answer)}
        return [*events, ending, {"type": "message_stop"}]

    def failing(self, error: ApiError) -> list[Json]:
        return [error_body(error)]

    def whole(self, answer: Answer) -> Json:
        reading = answer.reading
        blocks = [_thinking(reading.thinking, _SIGNATURE)] if reading.thinking else []
        blocks += [_text(reading.reply)] if reading.reply else []
        blocks += [_tool_use(each.id, each.name, each.arguments) for each in reading.tool_calls]
        return self._message(blocks) | _ending(answer) | {"usage": _usage(answer)}

    def _message(self, blocks: list[Json]) -> Json:
        head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        return head | {"model": self.model, "content": blocks}

    def _start(self, block: Json) -> list[Json]:
        events = self._stop()
        self._index, self._open = self._index + 1, block["type"]
        return [*events, {"type": "content_block_start", "index": self._index, "content_block": block}]

    def _delta(self, delta: Json) -> Json:
        return {"type": "content_block_delta", "index": self._index, "delta": delta}

    def _stop(self) -> list[Json]:
        kind, self._open = self._open, None
        signing = [self._delta({"type": "signature_delta", "signature": _SIGNATURE})] * (kind == "thinking")
        return [*signing, {"type": "content_block_stop", "index": self._index}] if kind else []


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _thinking(text: str, signature: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": signature}


def _tool_use(call_id: str, name: str, arguments: str) -> Json:
    return {"type": "tool_use", "id": f"toolu_{call_id}", "name": name, "input": json.loads(arguments)}


def _ending(answer: Answer) -> Json:
    if answer.stop != "end":
        reason = "max_tokens" if answer.stop == "length" else "model_context_window_exceeded"
    else:
        reason = (
            "tool_use" if answer.reading.tool_calls else "stop_sequence" if answer.stop_string else "end_turn"
        )
    return {"stop_reason": reason, "stop_sequence": answer.stop_string if reason == "stop_sequence" else None}


def _usage(answer: Answer) -> Json:
    """Here the cached tokens are no part of `input_tokens`."""
    return {
        "input_tokens": answer.prompt.tokens - answer.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": answer.cached_tokens,
        "output_tokens": len(answer.tokens),
    }
