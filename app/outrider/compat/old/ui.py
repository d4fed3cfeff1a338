from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

from PySide6.QtCore import QObject

from outrider.chat.store import ChatSummary
from outrider.engine.client import Engine
from outrider.engine.requests import Result
from outrider.models.progress import Report
from outrider.records import Loaded
from outrider.service import answering, chats
from outrider.service.jobs import Job
from outrider.ui import theme
from outrider.ui.loop import qt_signals


class Answering(answering.Answering, QObject):
    locals().update(qt_signals(answering.Answering))


class Chats(chats.Chats, QObject):
    locals().update(qt_signals(chats.Chats))

    def summaries(self, search: str = "") -> list[ChatSummary]:
        return [ChatSummary(each.id, each.title, each.updated) for each in self.listing(search)]


class EngineWorker:
    def __init__(self, on_loaded: Callable[[Loaded | None], object]) -> None:
        self._on_loaded = on_loaded
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="outrider-engine")

    @cached_property
    def engine(self) -> Engine:
        return Engine()

    def enqueue(self, job: Job) -> None:
        self._thread.submit(job.run)

    def perform(self, work: Callable[[Engine, Job], Result], job: Job) -> Result:
        self.engine.request_id = job.id
        job.interrupt = partial(self.engine.cancel, job.id)
        try:
            job.check()
            return work(self.engine, job)
        finally:
            job.post(partial(self._on_loaded, self.engine.loaded))

    def has_died(self) -> bool:
        return self.engine.has_died

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.engine.unload()


def report_to(job: Job) -> Report:
    return job.progress


def is_dark() -> bool:
    return theme.colors() is theme.DARK
