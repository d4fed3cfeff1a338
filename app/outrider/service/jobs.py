"""Work done on another thread. Its callbacks run on the thread that made the job."""

import itertools
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from outrider.errors import CancelledError, OutriderError
from outrider.records import Progress
from outrider.service.loop import Signal, current_loop

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_ids = itertools.count(1)
_unfinished: set["Job"] = set()
_threads: list[threading.Thread] = []


class Callbacks(TypedDict, Generic[Result], total=False):
    on_event: Callable[[Any], object] | None
    on_done: Callable[[Result], object] | None
    on_failed: Callable[[OutriderError], object] | None
    on_cancelled: Callable[[], object] | None


class Job:
    """Reports any number of events, then ends in exactly one outcome: done, failed or cancelled.

    The work is handed its job, and calls `report`, `progress` and `check` on it. A failure is always an
    `OutriderError`, so `str(error)` can be shown as it is. `Job()` has ended already, and stands for none.
    """

    ended = Signal()  # after the outcome's callback, whichever it was

    def __init__(
        self, work: Callable[["Job"], Result] | None = None, **callbacks: Unpack[Callbacks[Result]]
    ) -> None:
        super().__init__()
        self.id = next(_ids)
        self.active = work is not None
        self.result: Any = None
        self.error: OutriderError | CancelledError | None = None
        self.cancel_event = threading.Event()
        self.interrupt: Callable[[], object] | None = None  # wakes work that cannot poll `check`
        self._work: Callable[[Job], Any] = work or bool
        self._callbacks: dict[str, Any] = dict(callbacks)
        self.loop = current_loop()
        if self.active:
            _unfinished.add(self)

    def cancel(self) -> None:
        """Ask the work to end. Never blocks; the outcome still arrives."""
        self.cancel_event.set()
        if interrupt := self.interrupt:
            interrupt()

    def abandon(self) -> None:
        """Cancel work that is no longer wanted. None of its callbacks runs after this, so none is stale."""
        self._callbacks.clear()
        self.cancel()

    @property
    def cancelled(self) -> bool:
        return self.cancel_event.is_set()

    @property
    def wanted(self) -> bool:
        return self.active and not self.cancelled

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    def report(self, event: object) -> None:
        self.post(partial(self._tell, "event", event))

    def progress(self, label: str, fraction: float) -> None:
        """The `Report` for slow functions: it is also where they learn of Cancel."""
        self.check()
        self.report(Progress(label, fraction))

    def post(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the job's own thread, in order with the events."""
        self.loop.post(lambda: self.active and callback())

    def run(self) -> None:
        """Do the work on the calling thread."""
        try:
            self.check()
            self.result = self._work(self)
        except (CancelledError, OutriderError) as error:
            self.error = error
        except Exception as error:
            _log.exception("A background job failed")
            self.error = OutriderError(f"Something unexpected went wrong: {type(error).__name__}: {error}")
        self.post(self.end)

    def end(self) -> None:
        self.active = False
        _unfinished.discard(self)
        try:
            if self.error is None:
                self._tell("done", self.result)
            elif isinstance(self.error, CancelledError):
                self._tell("cancelled")
            else:
                self._tell("failed", self.error)
        finally:
            self.ended.emit()

    def wait(self) -> Any:
        """For a caller with no event loop of its own: the result, or else the error is raised."""
        self.loop.run_until(lambda: not self.active)
        if self.error:
            raise self.error
        return self.result

    def _tell(self, kind: str, *values: object) -> None:
        if callback := self._callbacks.get(f"on_{kind}"):
            callback(*values)


def start(work: Callable[[Job], Result], **callbacks: Unpack[Callbacks[Result]]) -> Job:
    """Run a scan, a download or the like on a thread of its own. Engine work goes through the workspace."""
    job = Job(work, **callbacks)
    thread = threading.Thread(target=job.run, name="outrider-job", daemon=True)
    _threads[:] = [*(each for each in _threads if each.is_alive()), thread]
    thread.start()
    return job


def abandon_all(seconds: float = 5) -> None:
    """For closing: cancel and silence this thread's jobs, and give their work time to tidy up."""
    for job in [each for each in list(_unfinished) if each.loop is current_loop()]:
        _unfinished.discard(job)
        job.active, job.error = False, CancelledError()
        job.cancel()
    while _threads:
        _threads.pop().join(seconds)
