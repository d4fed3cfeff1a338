"""What a protocol has to supply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from starlette.responses import Response

from outrider.api.errors import ApiError
from outrider.prompting.deltas import Delta
from outrider.records import Answer, PromptFacts
from outrider.service.serving import Ask

Json = dict[str, Any]


class Encoder(ABC):
    """One answer. A stream is `opening`, any number of `add`s and `pings`, then `closing` or `failing`."""

    names_events = False  # each has an `event:` line, which repeats its type
    last_line = ""  # after an answer that ended well

    def __init__(self, stream: bool) -> None:
        self.stream = stream
        self.model = ""  # the one that answers; set before any event that needs it

    def opening(self, facts: PromptFacts) -> list[Json]:
        return []

    def pings(self) -> list[Json]:
        """For clients that do not count a comment as a sign of life."""
        return []

    @abstractmethod
    def add(self, delta: Delta) -> list[Json]: ...

    @abstractmethod
    def closing(self, answer: Answer) -> list[Json]: ...

    @abstractmethod
    def failing(self, error: ApiError) -> list[Json]: ...

    @abstractmethod
    def whole(self, answer: Answer) -> Json: ...

    def written(self, events: Iterable[Json]) -> str:
        """In ASCII, since some clients also split lines at Unicode's separators."""
        head = "event: {type}\n" * self.names_events
        return "".join(f"{head.format_map(each)}data: {json.dumps(each)}\n\n" for each in events)


Parser = Callable[[Json], tuple[Ask, Encoder]]


@dataclass(frozen=True)
class Codec:
    parsers: Mapping[str, Parser]  # by route, without /v1
    error_body: Callable[[ApiError], Json]
    key_header: str | None = None  # takes the key as well as `Authorization: Bearer` does

    def refusal(self, error: ApiError) -> Response:
        return json_response(self.error_body(error), error.status, error.headers)


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def thinking_tokens(answer: Answer) -> int:
    """Those that begin before the thinking ends."""
    end = max((span.stop for span in answer.reading.spans("thinking")), default=0)
    lengths = [len(piece) for each in answer.rounds for piece in each.pieces]
    return sum(start < end for start in accumulate(lengths[:-1], initial=0))
