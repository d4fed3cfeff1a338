"""One request's life, in any protocol: its order goes to the service's thread, and the answer comes back."""

import asyncio
import time
from collections import deque
from collections.abc import MutableMapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from outrider.api import connection
from outrider.api.codecs.base import Codec, Encoder, Json, json_response
from outrider.api.errors import api_error
from outrider.errors import InvalidAnswerError, OutriderError
from outrider.prompting.deltas import InvalidCall, Text
from outrider.prompting.reader import AnswerReader
from outrider.records import Answer, PromptFacts, Round
from outrider.service.serving import Ask, Counted, News, Order, Served, Serving

PING_SECONDS = 10.0
# Node gives up after 300 s without headers. A stream that is still waiting for its turn sends them sooner.
PATIENCE_SECONDS = 240.0
# Rounds that come faster than this share a chunk: every write takes a core from the model for a moment.
_CHUNK_SECONDS = 0.03
_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


class _Inbox:
    """Holds all that the client has yet to take, so that the engine never waits for it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._news: deque[News] = deque()
        self._filled = asyncio.Event()

    def put(self, news: News) -> None:
        """From the service's thread."""
        self._news.append(news)
        if not self._filled.is_set():
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(self._filled.set)

    async def take(self, seconds: float | None = None) -> list[News]:
        """Empty only if nothing comes in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._news:
                    await self._filled.wait()
                    self._filled.clear()
        return [self._news.popleft() for _ in range(len(self._news))]


class Exchange(Response):
    """A stream's status waits until the prompt is known to fit, so that a refusal gets its own."""

    def __init__(
        self, serving: Serving, served: Served, codec: Codec, encoder: Encoder, ask: Ask, main: Path | None
    ) -> None:
        self._serving, self._codec, self._encoder = serving, codec, encoder
        self._inbox = inbox = _Inbox()
        self._reader: AnswerReader | None = None
        self._fault: OutriderError | None = None  # one that the service does not know of

        def tell(news: News) -> None:
            if encoder.stream or not isinstance(news, PromptFacts | Round):
                inbox.put(news)

        self._order = Order(ask, main, tell, served)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: MutableMapping[str, Any]) -> None:
            async with asyncio.timeout(connection.STALL_SECONDS):
                await send(message)

        async def answer() -> None:
            if response := await (self._stream(send_in_time) if self._encoder.stream else self._whole()):
                await response(scope, receive, send_in_time)

        post = self._serving.workspace.loop.post
        post(partial(self._serving.submit, self._order))
        answering, leaving = asyncio.create_task(answer()), asyncio.create_task(_disconnect(receive))
        try:
            await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                with suppress(TimeoutError, OSError):
                    answering.result()
        finally:
            post(partial(self._serving.withdraw, self._order, self._fault))
            answering.cancel()
            leaving.cancel()

    async def _whole(self) -> Response:
        (end,) = await self._inbox.take()
        if isinstance(end, OutriderError):
            return self._codec.refusal(api_error(end))
        if isinstance(end, Counted):
            return json_response({"input_tokens": end.tokens})
        assert isinstance(end, Answer)
        self._encoder.model = self._order.served.model
        return json_response(self._encoder.whole(end))

    async def _stream(self, send: Send) -> Response | None:
        """Returns a refusal, if one comes in time to be the whole response."""
        encoder, news = self._encoder, await self._inbox.take(PATIENCE_SECONDS)
        if news and isinstance(news[0], OutriderError):
            return self._codec.refusal(api_error(news[0]))
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        ping_due = time.monotonic() + PING_SECONDS
        while True:
            events, end = self._events(news)
            text = encoder.written(events)
            if isinstance(end, Answer):
                text += encoder.last_line
            elif not text and time.monotonic() >= ping_due:
                text = encoder.written(encoder.pings() if self._reader else ()) or ":\n\n"
            if text:
                await send({"type": "http.response.body", "body": text.encode(), "more_body": end is None})
                ping_due = time.monotonic() + PING_SECONDS
            if end:
                return None
            if news and isinstance(news[-1], Round):
                await asyncio.sleep(_CHUNK_SECONDS)
            news = await self._inbox.take(ping_due - time.monotonic())

    def _events(self, news: list[News]) -> tuple[list[Json], Answer | OutriderError | None]:
        """And the stream's end, if it has come."""
        encoder, events, deltas = self._encoder, [], []
        end = news[-1] if news and isinstance(news[-1], Answer | OutriderError) else None
        if news and isinstance(facts := news[0], PromptFacts):
            encoder.model, self._reader = self._order.served.model, facts.reader()
            events += encoder.opening(facts)
        if reader := self._reader:
            rounds = [each for each in news if isinstance(each, Round)]
            deltas += reader.feed("".join(piece for each in rounds for piece in each.pieces))
            deltas += reader.finish(cut=end.stop != "end") if isinstance(end, Answer) else []
        for delta in deltas:
            if isinstance(delta, InvalidCall):  # its start has gone out, and cannot be taken back
                end = self._fault = InvalidAnswerError(delta.reason)
                break
            if not isinstance(delta, Text) or delta.text:
                events += encoder.add(delta)
        if end:
            events += encoder.closing(end) if isinstance(end, Answer) else encoder.failing(api_error(end))
        return events, end


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
