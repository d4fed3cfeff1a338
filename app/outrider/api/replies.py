"""An answer in the protocol's words: chunk by chunk, or whole."""

import secrets
import time
from abc import ABC, abstractmethod
from itertools import accumulate
from typing import Any

from outrider.api.asking import Ask
from outrider.prompting.deltas import Delta, Text
from outrider.prompting.message import ToolCall
from outrider.prompting.reader import AnswerReader
from outrider.records import Answer, PromptFacts

Json = dict[str, Any]

_FIELDS = {"thinking": "reasoning_content", "reply": "content"}


class Reply(ABC):
    """A stream is `opening`, any number of `feed`s, then `closing`. `whole` stands alone."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, ask: Ask, model: str, facts: PromptFacts) -> None:
        self._ask = ask
        self._head = {
            "id": self.id_prefix + secrets.token_hex(12),
            "created": int(time.time()),
            "model": model,
        }

    @abstractmethod
    def opening(self) -> list[Json]: ...

    @abstractmethod
    def feed(self, text: str) -> list[Json]: ...

    @abstractmethod
    def closing(self, answer: Answer) -> list[Json]: ...

    @abstractmethod
    def whole(self, answer: Answer) -> Json: ...

    def _choice(self, kind: str, content: Json, reason: str | None) -> Json:
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": reason}
        return self._head | {"object": kind, "choices": [choice]}

    def _chunk(self, content: Json, reason: str | None = None) -> Json:
        return self._choice(self.chunk_object, content, reason) | (
            {"usage": None} if self._ask.stream_usage else {}
        )

    def _last_chunks(self, content: Json, answer: Answer) -> list[Json]:
        last, usage = self._chunk(content, self._reason(answer)), {"usage": self._usage(answer)}
        # A chunk with no choices breaks clients that did not ask for one.
        return [last, last | {"choices": []} | usage] if self._ask.stream_usage else [last | usage]

    def _whole(self, content: Json, answer: Answer) -> Json:
        return self._choice(self.whole_object, content, self._reason(answer)) | {"usage": self._usage(answer)}

    def _reason(self, answer: Answer) -> str:
        return "stop" if answer.stop == "end" else "length"

    def _reasoning_tokens(self, answer: Answer) -> int:
        return 0

    def _usage(self, answer: Answer) -> Json:
        read, written = answer.prompt.tokens, len(answer.tokens)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
            "completion_tokens_details": {
                "reasoning_tokens": self._reasoning_tokens(answer),
                "accepted_prediction_tokens": answer.accepted,
                "rejected_prediction_tokens": answer.drafted - answer.accepted,
            },
        }


class TextReply(Reply):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def opening(self) -> list[Json]:
        return self.feed(self._ask.echo)

    def feed(self, text: str) -> list[Json]:
        return [self._chunk({"text": text})] if text else []

    def closing(self, answer: Answer) -> list[Json]:
        return self._last_chunks({"text": ""}, answer)

    def whole(self, answer: Answer) -> Json:
        return self._whole({"text": self._ask.echo + answer.text}, answer)


class ChatReply(Reply):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, ask: Ask, model: str, facts: PromptFacts) -> None:
        super().__init__(ask, model, facts)
        self._reader = AnswerReader(facts.answer_format, facts.opens_thinking, facts.calls)
        self._verbatim = ask.request.schema is not None  # a marker inside a JSON string is only text
        self._calls: list[Json] = []

    def opening(self) -> list[Json]:
        return [self._chunk({"delta": {"role": "assistant", "content": ""}})]

    def feed(self, text: str) -> list[Json]:
        return self._chunks([Text("reply", text)] if self._verbatim else self._reader.feed(text))

    def closing(self, answer: Answer) -> list[Json]:
        return self._chunks(self._reader.finish()) + self._last_chunks({"delta": {}}, answer)

    def whole(self, answer: Answer) -> Json:
        self.feed(answer.text)
        self._chunks(self._reader.finish())
        reply = answer.text if self._verbatim else self._reader.reply
        message: Json = {"role": "assistant", "content": reply, "refusal": None}
        if self._reader.thinking:
            message["reasoning_content"] = self._reader.thinking
        if self._calls:
            message |= {"content": reply or None, "tool_calls": self._calls}
        return self._whole({"message": message}, answer)

    def _chunks(self, deltas: list[Delta]) -> list[Json]:
        found: list[Json] = []
        for delta in deltas:
            if isinstance(delta, Text):
                found += [{_FIELDS[delta.part]: delta.text}] if delta.text else []
            elif isinstance(delta, ToolCall) and not (self._calls and self._ask.one_call):
                function = {"name": delta.name, "arguments": delta.arguments}
                self._calls.append({"id": delta.id, "type": "function", "function": function})
                found.append({"tool_calls": [{"index": len(self._calls) - 1, **self._calls[-1]}]})
        return [self._chunk({"delta": each}) for each in found]

    def _reason(self, answer: Answer) -> str:
        return "tool_calls" if self._calls and answer.stop == "end" else super()._reason(answer)

    def _reasoning_tokens(self, answer: Answer) -> int:
        """Those that begin before the thinking ends."""
        end = max((span.stop for span in self._reader.spans("thinking")), default=0)
        lengths = [len(piece) for each in answer.rounds for piece in each.pieces]
        return sum(start < end for start in accumulate(lengths[:-1], initial=0))
