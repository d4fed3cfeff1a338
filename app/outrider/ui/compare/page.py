"""The Compare page: runs one measurement at a time, and stores, reopens and exports the results."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame

from outrider.engine.client import Engine
from outrider.errors import InputError, OutriderError
from outrider.measure.compare.race import NoDraftError
from outrider.measure.results import store, wording
from outrider.measure.results.records import Race, Result, Survey
from outrider.measure.runner import Runner
from outrider.prompting.message import Prompt
from outrider.records import Progress
from outrider.service.jobs import Job
from outrider.settings import Sampling, Speculation
from outrider.ui import theme
from outrider.ui.compare.command import copy_as_command
from outrider.ui.compare.kinds_tab import KindsTab
from outrider.ui.compare.menus import ExportButton, StoredButton
from outrider.ui.compare.race_tab import RaceTab
from outrider.ui.compare.tab import Tab, Work
from outrider.ui.compare.tune_tab import TuneTab
from outrider.ui.notices import Notice, ProgressRow
from outrider.ui.widgets import STRETCH, Button, Segmented, column, holding, row, stacked
from outrider.ui.workspace import QtWorkspace

# Painting takes cores that the models may need, so it is rare, and the same for every lane.
_REFRESH_MS = 250


class ComparePage(QFrame):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.race, self.kinds, self.tune = RaceTab(workspace), KindsTab(workspace), TuneTab(workspace)
        self._tabs: dict[str, Tab] = {"race": self.race, "kinds": self.kinds, "tune": self.tune}
        self.switch = Segmented("Measure", {"race": "Race", "kinds": "Kinds of work", "tune": "Best draft"})
        self.notice, self.progress = Notice(), ProgressRow()
        self.stored_button = StoredButton(self.open_stored)
        self.export_button = ExportButton(lambda: self.tab, self.notice)
        self.command_button = Button(
            "Copy as command",
            self._copy_command,
            tip="The matching llama-server line, for use from an editor",
        )
        self._running: Tab | None = None
        self._job = Job()  # the wait for the models, and then the measurement
        self._latest: Progress | None = None
        self._timer = QTimer(self, interval=_REFRESH_MS)
        self._lay_out()
        self._connect()
        self._show_state()

    @property
    def tab(self) -> Tab:
        return self._tabs[self.switch.value()]

    @property
    def running(self) -> bool:
        return self._running is not None

    def show_tab(self, name: str) -> None:
        self.switch.set_value(name)
        self._stack.setCurrentWidget(self.tab)
        self._show_state()

    def compare(self, prompt: Prompt, sampling: Sampling | None = None) -> None:
        self.show_tab("race")
        self.race.prompt.use_conversation(prompt, sampling)
        if self.running:
            self.notice.show_message("A measurement is under way. Press Race when it has ended.", "info")
        else:
            self.start(self.race)

    def start(self, tab: Tab, speculation: Speculation | None = None) -> None:
        if self.running:
            return
        self.notice.hide()
        chosen = speculation or self._workspace.speculation
        if self._workspace.settings is None:
            fix = "Find models", partial(self._workspace.page_requested.emit, "models")
            self.notice.show_message("Choose a main model and a draft in the bar above first.", fix=fix)
            return
        try:
            work = tab.work("auto" if chosen == "off" else chosen)
        except InputError as error:
            self._explain(error)
            return
        self._running = tab
        self.progress.show_progress("Waiting for the engine", 0)
        self._show_state()
        self._job = self._workspace.with_models(partial(self._begin, tab, work), self._no_models)

    def stop(self) -> None:
        if self._timer.isActive():  # it has begun, and what it has found is kept
            self._job.cancel()
        else:
            self._job.abandon()
            self._end()

    def show_result(self, result: Result) -> None:
        self.show_tab(
            "race" if isinstance(result, Race) else "kinds" if isinstance(result, Survey) else "tune"
        )
        if isinstance(result, Race):  # what was typed comes back with Undo
            self.race.prompt.use_conversation(replace(result.task.prompt, now=None))
        self.tab.show_result(result)
        self._show_state()

    def open_stored(self, path: Path) -> None:
        self.notice.hide()
        try:
            self.show_result(store.load(path))
        except InputError as error:
            self._explain(error)

    def _begin(self, tab: Tab, work: Work) -> None:
        template = self._workspace.template

        def measure(engine: Engine, job: Job) -> Result:
            result = work(Runner(engine, job.report, lambda: job.cancelled, template))
            try:
                store.save(result, wording.title(result))
            except OutriderError as error:
                job.post(partial(self.notice.show_message, f"{error} Export it to keep it.", "warning"))
            return result

        def done(result: Result) -> None:
            self._end()
            tab.finish(result)
            self._show_state()

        def ended_early(error: OutriderError | None = None) -> None:
            self._end()
            tab.show_result(tab.result)
            if isinstance(error, NoDraftError):
                fix = "Race copy guesses instead", partial(self.start, tab, "copy")
                self.notice.show_message(f"{error} Choose one in the bar above.", "warning", fix)
            elif error:
                self._explain(error)

        tab.begin()
        self._timer.start()
        self._job = self._workspace.run(
            measure, on_event=self._take, on_done=done, on_failed=ended_early, on_cancelled=ended_early
        )

    def _no_models(self) -> None:
        self._end()
        self.notice.show_message("The chosen models did not load, so nothing was measured.", "warning")

    def _take(self, event: object) -> None:
        if isinstance(event, Progress):
            self._latest = event
        elif self._running:
            self._running.take(event)

    def _refresh(self) -> None:
        if self._latest:
            self.progress.show_progress(self._latest.label, self._latest.fraction)
        if self._running:
            self._running.refresh()

    def _end(self) -> None:
        self._running = self._latest = None
        self._timer.stop()
        self._show_state()

    def _explain(self, error: OutriderError) -> None:
        self.notice.show_message(str(error))

    def _copy_command(self) -> None:
        copy_as_command(self._workspace, partial(self.notice.show_message, level="good"), self._explain)

    def _show_state(self) -> None:
        self.progress.setVisible(self.running)
        self._actions.setVisible(not self.running)
        self.export_button.setEnabled(self.tab.result is not None)
        self._escape.setEnabled(self.running)
        for tab in self._tabs.values():
            tab.controls.setEnabled(not self.running)
        self.tune.offer_selected()

    def _lay_out(self) -> None:
        self.setProperty("role", "page")
        self.progress.cancel_button.setText("Stop")
        self._actions = holding(row(STRETCH, self.stored_button, self.export_button, self.command_button))
        self._stack = stacked(*self._tabs.values())
        tools = self.progress, self._actions
        header = row(self.switch, *tools, spacing=theme.S, grow=dict.fromkeys(tools, 1))
        top = column(header, self.notice, margin=(theme.L, theme.M, theme.L, 0))
        self.setLayout(column(top, self._stack, grow=self._stack))
        self.setFocusProxy(self.race.prompt)

    def _connect(self) -> None:
        self._escape = QShortcut(QKeySequence(Qt.Key.Key_Escape), self, self.stop)
        self._timer.timeout.connect(self._refresh)
        self.switch.chosen.connect(self.show_tab)
        self.progress.cancelled.connect(self.stop)
        self.kinds.race_opened.connect(self.show_result)
        self.tune.applied.connect(partial(self.notice.show_message, level="good"))
        for tab in self._tabs.values():
            tab.start_requested.connect(partial(self.start, tab))
            tab.refused.connect(self._explain)
