"""The page's downloads, one after another, with their progress and outcome."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from outrider.errors import OutriderError
from outrider.models.gguf.header import read_header
from outrider.models.gguf.heads import is_head_file
from outrider.records import Progress
from outrider.service import jobs
from outrider.settings import ModelSettings
from outrider.ui.notices import Fix, Notice, ProgressRow
from outrider.ui.widgets import column
from outrider.ui.workspace import QtWorkspace

if TYPE_CHECKING:  # the hub's client is slow to import, so the jobs import it
    from outrider.models.hub.repository import RemoteModel

# A model, or a link that names one. Two in an order are a main model and its draft.
Order = tuple["RemoteModel | str", ...]


class Downloads(QWidget):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._orders: deque[Order] = deque()  # the first is running
        self._job = jobs.Job()
        self.progress = ProgressRow()
        self.progress.cancelled.connect(lambda: self._job.cancel())
        self.notice = Notice()
        self.setLayout(column(self.notice, self.progress))

    def add(self, *order: RemoteModel | str) -> None:
        if order not in self._orders:
            self._orders.append(order)
            if len(self._orders) == 1:
                self.notice.hide()
                self._start_next()

    def _start_next(self) -> None:
        order = self._orders[0]
        self.progress.show_progress("Starting the download")
        self._job = jobs.start(
            partial(_fetch, order),
            on_event=self._show_progress,
            on_done=self._done,
            on_failed=partial(self._failed, order),
            on_cancelled=partial(self._stopped, order),
        )
        self._job.ended.connect(self._ended)

    def _show_progress(self, event: Progress) -> None:
        waiting = len(self._orders) - 1
        self.progress.show_progress(
            event.label + (f", {waiting} more waiting" if waiting else ""), event.fraction
        )

    def _done(self, fetched: tuple[Sequence[RemoteModel], bool]) -> None:
        models, is_head = fetched
        fix: Fix
        if is_head:
            fix = "Use as draft", partial(self._workspace.choose, draft=ModelSettings(models[0].path))
        else:
            fix = "Load and chat", partial(self._use, *(model.path for model in models))
        names = " and ".join(model.name for model in models)
        self.notice.show_message(f"Downloaded and verified: {names}.", "good", fix)

    def _failed(self, order: Order, error: OutriderError) -> None:
        self.notice.show_message(str(error), fix=("Try again", partial(self.add, *order)))

    def _stopped(self, order: Order) -> None:
        text = "The download is stopped. What has arrived is kept, also for a later start."
        self.notice.show_message(text, "info", ("Resume", partial(self.add, *order)))

    def _ended(self) -> None:
        self._orders.popleft()
        self._workspace.library_changed.emit()
        if self._orders:
            self._start_next()
        else:
            self.progress.hide()

    def _use(self, main: Path, draft: Path | None = None) -> None:
        self._workspace.choose(main=ModelSettings(main), **({"draft": ModelSettings(draft)} if draft else {}))
        self._workspace.load()
        self._workspace.page_requested.emit("chat")


def _fetch(order: Order, job: jobs.Job) -> tuple[list[RemoteModel], bool]:
    """The models, and whether the first is a head."""
    from outrider.models.hub.download import download
    from outrider.models.hub.repository import find_model

    models = [find_model(each, job.check) if isinstance(each, str) else each for each in order]
    for model in models:
        model.check_whole()
        download(model.files, model.folder, model.name, job.progress)
    return models, is_head_file(read_header(models[0].path))
