"""A completion, chunk by chunk or whole."""

import secrets
import time

from outrider.api.codecs.base import Encoder, Json, thinking_tokens
from outrider.api.codecs.openai_errors import error_body
from outrider.api.errors import ApiError
from outrider.prompting.deltas import CallArguments, CallStart, Delta, Text
from outrider.records import Answer, PromptFacts

_FIELDS = {"thinking": "reasoning_content", "reply": "content"}


class _CompletionEncoder(Encoder):
    last_line = "data: [DONE]\n\n"
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, stream: bool, usage_apart: bool) -> None:
        super().__init__(stream)
        self._usage_apart = usage_apart
        self._head = {"id": self.id_prefix + secrets.token_hex(12), "created": int(time.time())}

    def failing(self, error: ApiError) -> list[Json]:
        return [error_body(error)]

    def _choice(self, kind: str, content: Json, reason: str | None) -> Json:
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": reason}
        return self._head | {"model": self.model, "object": kind, "choices": [choice]}

    def _chunk(self, content: Json, reason: str | None = None) -> Json:
        return self._choice(self.chunk_object, content, reason) | (
            {"usage": None} if self._usage_apart else {}
        )

    def _last_chunks(self, content: Json, answer: Answer) -> list[Json]:
        last, usage = self._chunk(content, _reason(answer)), {"usage": _usage(answer)}
        # A chunk with no choices breaks clients that did not ask for one.
        return [last, last | {"choices": []} | usage] if self._usage_apart else [last | usage]

    def _whole(self, content: Json, answer: Answer) -> Json:
        return self._choice(self.whole_object, content, _reason(answer)) | {"usage": _usage(answer)}


class TextEncoder(_CompletionEncoder):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def __init__(self, stream: bool, usage_apart: bool, echo: str) -> None:
        super().__init__(stream, usage_apart)
        self._echo = echo

    def opening(self, facts: PromptFacts) -> list[Json]:
        return [self._chunk({"text": self._echo})] if self._echo else []

    def add(self, delta: Delta) -> list[Json]:
        return [self._chunk({"text": delta.text})] if isinstance(delta, Text) else []

    def closing(self, answer: Answer) -> list[Json]:
        return self._last_chunks({"text": ""}, answer)

    def whole(self, answer: Answer) -> Json:
        return self._whole({"text": self._echo + answer.text}, answer)


class ChatEncoder(_CompletionEncoder):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"
    _call_index = -1

    def opening(self, facts: PromptFacts) -> list[Json]:
        return [self._chunk({"delta": {"role": "assistant", "content": ""}})]

    def add(self, delta: Delta) -> list[Json]:
        change: Json
        if isinstance(delta, Text):
            change = {_FIELDS[delta.part]: delta.text}
        elif isinstance(delta, CallStart):
            self._call_index += 1
            change = {"tool_calls": [{"index": self._call_index, **_call(delta.id, delta.name, "")}]}
        elif isinstance(delta, CallArguments):
            change = {"tool_calls": [{"index": self._call_index, "function": {"arguments": delta.text}}]}
        else:
            return []
        return [self._chunk({"delta": change})]

    def closing(self, answer: Answer) -> list[Json]:
        return self._last_chunks({"delta": {}}, answer)

    def whole(self, answer: Answer) -> Json:
        reading = answer.reading
        message: Json = {"role": "assistant", "content": reading.reply, "refusal": None}
        if reading.thinking:
            message["reasoning_content"] = reading.thinking
        if calls := [_call(each.id, each.name, each.arguments) for each in reading.tool_calls]:
            message |= {"content": reading.reply or None, "tool_calls": calls}
        return self._whole({"message": message}, answer)


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _reason(answer: Answer) -> str:
    return "length" if answer.stop != "end" else "tool_calls" if answer.reading.tool_calls else "stop"


def _usage(answer: Answer) -> Json:
    read, written = answer.prompt.tokens, len(answer.tokens)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        "completion_tokens_details": {
            "reasoning_tokens": thinking_tokens(answer),
            "accepted_prediction_tokens": answer.accepted,
            "rejected_prediction_tokens": answer.drafted - answer.accepted,
        },
    }
