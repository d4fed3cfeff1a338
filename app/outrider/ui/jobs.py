"""Work done off the window's thread. Its callbacks run on the window's thread."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from outrider.errors import CancelledError, OutriderError

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_unfinished: set["Job"] = set()
_threads: list[threading.Thread] = []


class Job(QObject):
    """Reports any number of events, then ends in exactly one outcome: done, failed or cancelled.

    The work is handed its job, and calls `report` and `check` on it. A failure is always an
    `OutriderError`, so `str(error)` can be shown as it is.
    """

    ended = Signal()  # after the outcome's callback, whichever it was
    _posted = Signal()

    def __init__(
        self,
        work: Callable[["Job"], Result],
        *,
        on_event: Callable[[Any], object] | None = None,
        on_done: Callable[[Result], object] | None = None,
        on_failed: Callable[[OutriderError], object] | None = None,
        on_cancelled: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self._work: Callable[[Job], Any] = work
        self._on_event = on_event
        self._on_done: Callable[[Any], object] | None = on_done
        self._on_failed = on_failed
        self._on_cancelled = on_cancelled
        self._mail: deque[Callable[[], object]] = deque()
        self._mail_announced = False
        self.cancel_event = threading.Event()
        self.interrupt: Callable[[], object] | None = None  # wakes work that cannot poll `check`
        self.active = True
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        _unfinished.add(self)

    def cancel(self) -> None:
        """Ask the work to end. Never blocks; the outcome still arrives."""
        self.cancel_event.set()
        if interrupt := self.interrupt:
            interrupt()

    @property
    def cancelled(self) -> bool:
        return self.cancel_event.is_set()

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    def report(self, event: object) -> None:
        if self._on_event:
            self.post(partial(self._on_event, event))

    def post(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the window's thread, in order with the events."""
        self._mail.append(callback)
        if self.active and not self._mail_announced:
            self._mail_announced = True
            self._posted.emit()

    def run(self) -> None:
        """Do the work on the calling thread."""
        try:
            self.check()
            outcome = partial(self._end, self._on_done, self._work(self))
        except CancelledError:
            outcome = partial(self._end, self._on_cancelled)
        except OutriderError as error:
            outcome = partial(self._end, self._on_failed, error)
        except Exception as error:
            _log.exception("A background job failed")
            explained = OutriderError(f"Something unexpected went wrong: {type(error).__name__}: {error}")
            outcome = partial(self._end, self._on_failed, explained)
        self.post(outcome)

    def _deliver(self) -> None:
        self._mail_announced = False
        while self._mail and self.active:
            self._mail.popleft()()

    def _end(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        self.active = False
        _unfinished.discard(self)
        try:
            if callback:
                callback(*arguments)
        finally:
            self.ended.emit()


def start(
    work: Callable[[Job], Result],
    *,
    on_event: Callable[[Any], object] | None = None,
    on_done: Callable[[Result], object] | None = None,
    on_failed: Callable[[OutriderError], object] | None = None,
    on_cancelled: Callable[[], object] | None = None,
) -> Job:
    """Run a scan, a download or the like on a thread of its own. Engine work goes through the workspace."""
    job = Job(work, on_event=on_event, on_done=on_done, on_failed=on_failed, on_cancelled=on_cancelled)
    thread = threading.Thread(target=job.run, name="outrider-job", daemon=True)
    _threads[:] = [*(each for each in _threads if each.is_alive()), thread]
    thread.start()
    return job


def abandon_all(seconds: float = 5) -> None:
    """For closing: cancel every job, silence its callbacks, and give its thread time to tidy up."""
    while _unfinished:
        job = _unfinished.pop()
        job.active = False
        job.cancel()
    while _threads:
        _threads.pop().join(seconds)
