"""One life of the engine's process, as its parent sees it."""

import ctypes
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

from outrider.engine import child

_LAST_LINES = 4


class EngineProcess:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        descriptor, name = tempfile.mkstemp(prefix="outrider-engine-", suffix=".log")
        self._log, self._log_path = os.fdopen(descriptor, "rb"), Path(name)
        self.stop_flag = context.RawArray(ctypes.c_char, 2)
        self.connection, theirs = context.Pipe()
        self._process = context.Process(
            target=child.serve, args=(theirs, self.stop_flag, self._log_path), daemon=True
        )
        self._process.start()
        theirs.close()
        self.pid = self._process.pid

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        self._process.kill()

    def last_words(self) -> str:
        """Why the process died, as far as can be told."""
        self._process.join(2)
        code = self._process.exitcode or 0
        if code >= 0:
            cause = f"It exited with status {code}."
        elif signal.Signals(-code).name == "SIGKILL":
            cause = "It was killed, which the system does when memory runs out."
        else:
            cause = f"It ended with {signal.Signals(-code).name}."
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        lines = self._log.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
        return "\n".join([f"{cause} Its last output:", *lines]) if lines else cause

    def end(self) -> None:
        """Only an exit surely frees a card's memory, so this waits for one."""
        self._process.kill()
        self._process.join()
        self.connection.close()
        self._log.close()
        self._log_path.unlink(missing_ok=True)
