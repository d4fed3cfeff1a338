"""llama-server's /infill, with which llama.vim and llama.vscode complete code."""

from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Annotated

from msgspec import Struct

from outrider.api.codecs import fields
from outrider.api.codecs.base import Codec, Encoder, Json
from outrider.api.errors import ApiError, FullContextError
from outrider.prompting.deltas import Delta, Text
from outrider.prompting.message import Prompt
from outrider.records import Answer
from outrider.service.serving import Ask

_LACKING: dict[str, tuple[object, ...]] = {
    "n_cmpl": (1,),
    "n_probs": (0,),
    "logit_bias": ([], {}),
    "grammar": ("",),
    "lora": ([],),
}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    503: "unavailable_error",
}


class _OtherFile(Struct):
    text: str
    filename: str = "tmp"


class _InfillBody(fields.Body, kw_only=True):
    input_prefix: str
    input_suffix: str
    input_extra: Annotated[list[_OtherFile], fields.PARTS] = []
    prompt: str = ""  # the line so far, which goes on from the prefix
    n_predict: fields.Limit | None = None
    max_tokens: fields.Limit = -1
    stop: fields.Stop | fields.Stops = ""
    json_schema: Json | None = None
    response_fields: list[str] = []


class _InfillEncoder(Encoder):
    def __init__(self, stream: bool, only_reads: bool, wanted: list[str]) -> None:
        """An editor asks for no tokens to have the prompt read ahead. The engine always writes one."""
        super().__init__(stream)
        self._only_reads, self._wanted = only_reads, wanted

    def add(self, delta: Delta) -> list[Json]:
        if not isinstance(delta, Text) or self._only_reads:
            return []
        return [{"index": 0, "content": delta.text, "stop": False}]

    def closing(self, answer: Answer) -> list[Json]:
        return [self._ending(answer, "")]

    def failing(self, error: ApiError) -> list[Json]:
        return [_error_body(error)]

    def whole(self, answer: Answer) -> Json:
        return self._ending(answer, "" if self._only_reads else answer.text)

    def _ending(self, answer: Answer, text: str) -> Json:
        read, written = answer.prompt.tokens, 0 if self._only_reads else len(answer.tokens)
        reading = answer.first_token_seconds or answer.total_seconds
        timings = {
            "cache_n": answer.cached_tokens,
            **_timing("prompt", read - answer.cached_tokens, reading),
            **_timing("predicted", written, answer.total_seconds - reading),
            "predicted_per_second": answer.tokens_per_second or 0,
            "draft_n": answer.drafted,
            "draft_n_accepted": answer.accepted,
        }
        body = {
            "index": 0,
            "content": text,
            "stop": True,
            "model": self.model,
            "stop_type": "limit" if answer.stop != "end" else "word" if answer.stop_string else "eos",
            "stopping_word": answer.stop_string or "",
            "truncated": answer.stop == "context",
            "tokens_evaluated": read,
            "tokens_predicted": written,
            "tokens_cached": read + written,
            "timings": timings,
        }
        return _selected(body, self._wanted) if self._wanted else body


def _timing(name: str, tokens: int, seconds: float) -> Json:
    rate = tokens / seconds if seconds else 0
    return {f"{name}_n": tokens, f"{name}_ms": 1000 * seconds, f"{name}_per_second": rate}


def _selected(body: Json, paths: list[str]) -> Json:
    """Each under its whole path, such as "timings/prompt_n". One that is not there is left out."""
    found = {}
    for path in paths:
        with suppress(KeyError, TypeError):
            found[path] = reduce(getitem, path.split("/"), body)
    return found


def _parse(given: Json) -> tuple[Ask, Encoder]:
    fields.refuse_unsupported(given, _LACKING)
    body = fields.decode(given, _InfillBody)
    prompt = Prompt(
        (),
        keep_all=True,
        raw=body.input_prefix + body.prompt,
        suffix=body.input_suffix,
        other_files=tuple((each.filename, each.text) for each in body.input_extra),
        schema=body.json_schema and fields.checked_schema(body.json_schema, "json_schema"),
    )
    limit = body.max_tokens if body.n_predict is None else body.n_predict
    ask = body.ask(prompt, fields.token_limit(limit or 1, "n_predict"), body.stop)
    return ask, _InfillEncoder(body.stream, limit == 0, body.response_fields)


def _error_body(error: ApiError) -> Json:
    kind = _ERRORS.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    said = {"code": error.status, "message": str(error), "type": kind}
    if isinstance(error, FullContextError):
        said |= {"type": "exceed_context_size_error", "n_prompt_tokens": error.tokens, "n_ctx": error.context}
    return {"error": said}


INFILL = Codec({"/infill": _parse}, _error_body)
