"""Drops a connection that does nothing. Uvicorn would keep it for good, and run out of descriptors."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 30.0  # a client that takes or sends nothing for this long is dropped
_LOOKS = 30


class WatchedConnection(H11Protocol):
    """While a request is being handled, the routes keep the time. A header must arrive whole."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def _look(self, earlier: object, idle_looks: int) -> None:
        state = self.cycle, self.transport.get_write_buffer_size()
        is_handled = self.cycle and not self.cycle.response_complete and not self.transport.is_closing()
        idle_looks = idle_looks + 1 if state == earlier and not is_handled else 0
        self._next_look = self.loop.call_later(STALL_SECONDS / _LOOKS, self._look, state, idle_looks)
        if idle_looks >= _LOOKS:
            self.transport.abort()
