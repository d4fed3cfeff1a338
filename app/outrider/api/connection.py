"""Drops a connection that does nothing. Uvicorn would keep it for good, and run out of descriptors."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 30.0  # a client that takes or sends nothing for this long is dropped
_LOOKS = 30


class WatchedConnection(H11Protocol):
    """While a request is being handled, the routes keep the time. A header must arrive whole."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look(None, 0.0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def _look(self, earlier: object, idle_since: float) -> None:
        state, now = (self.cycle, self.transport.get_write_buffer_size()), self.loop.time()
        is_handled = self.cycle and not self.cycle.response_complete and not self.transport.is_closing()
        if is_handled or state != earlier:
            idle_since = now
        self._next_look = self.loop.call_later(STALL_SECONDS / _LOOKS, self._look, state, idle_since)
        if now - idle_since >= STALL_SECONDS:
            self.transport.abort()
