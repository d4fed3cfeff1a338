"""The listening socket, and the thread that serves it."""

import asyncio
import errno
import socket
import threading
from typing import Any

import uvicorn

from outrider.api.connection import WatchedConnection
from outrider.api.routes import STOPPING, Api
from outrider.api.settings import ServeSettings
from outrider.errors import InputError, OutriderError
from outrider.service.serving import Serving

_GOODBYE_SECONDS = 1


class Server:
    """Listens from the moment that it is made. Make and close it on the workspace's thread."""

    def __init__(self, serving: Serving, settings: ServeSettings) -> None:
        self._serving, self._api = serving, Api(serving, settings)
        listener = _listen(settings.host, settings.port)
        self.port: int = listener.getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/v1"
        config = uvicorn.Config(
            self._api,
            backlog=128,
            http=WatchedConnection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",  # the routes log their own failures, and never a header
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GOODBYE_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._run, args=(listener,), name="outrider-api", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Requests that are under way get a 503."""
        self._server.should_exit = True
        self._api.close()
        self._serving.refuse_all(STOPPING)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with listener, asyncio.Runner() as runner:
            runner.get_loop().set_exception_handler(_report)
            runner.run(self._server.serve([listener]))


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Out of descriptors, asyncio tries again each second, and would log a traceback for each try."""
    if getattr(context.get("exception"), "errno", None) not in (errno.EMFILE, errno.ENFILE):
        loop.default_exception_handler(context)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise OutriderError(
                f"Port {port} is in use, perhaps by another Outrider. Close it, or choose another port."
            ) from None
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it a small chunk can wait 40 ms for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
