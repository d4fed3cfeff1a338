"""All that runs in the engine's process, which takes one request at a time, and never outlives its parent."""

import contextlib
import importlib
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from outrider.engine.wire import Outcome
from outrider.errors import CancelledError, OutriderError


def serve(connection: "Connection[Any, Any]", stop_flag: Any, log_path: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the whole group; the parent decides
    multiprocessing.current_process().daemon = False  # or it could not start an engine for a dry run
    _redirect_output(log_path)
    os.environ.setdefault("GGML_NO_BACKTRACE", "1")
    # NumPy's BLAS threads would only compete with llama.cpp's.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    session = None
    with contextlib.suppress(EOFError, ConnectionError):
        connection.send(True)  # the greeting, for which the first request waits
        while True:
            request = connection.recv()
            result, error = None, None
            try:
                if session is None:
                    _prepare(request, connection.send)
                    from outrider.engine.child.session import Session  # imports llama.cpp, which may fail

                    for module in pkgutil.iter_modules(__path__):  # each registers its handlers
                        importlib.import_module(f"{__name__}.{module.name}")
                    session = Session(connection.send, stop_flag)
                result = session.handle(request)
            except (OutriderError, CancelledError) as raised:
                error = raised
            except Exception as raised:
                traceback.print_exc()
                place = traceback.extract_tb(raised.__traceback__)[-1]
                error = OutriderError(
                    f"The engine hit {raised!r} in {Path(place.filename).name}:{place.lineno}."
                )
            connection.send(Outcome(result, error, session.loaded if session else None))


def _prepare(request: object, send: Callable[[object], None]) -> None:
    """The gate must come before any thread. Up to here, the pipe itself tells if the parent has gone."""
    from outrider.engine.sharing import Share

    if isinstance(request, Share) and request.owner_only:
        from outrider.engine.child.gate import open_gate

        open_gate(request, send)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _redirect_output(log_path: Path) -> None:
    """llama.cpp's last words before an abort bypass its log, and must not land in the parent's output."""
    sys.stdout = sys.stderr = log_path.open("a", buffering=1, encoding="utf-8", errors="replace")
    for descriptor in (1, 2):
        os.dup2(sys.stderr.fileno(), descriptor)
    with contextlib.suppress(
        OSError
    ):  # the parent has it open; where the system allows, leave no name behind
        log_path.unlink()
