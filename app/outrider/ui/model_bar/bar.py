"""The two pickers, speculation, the memory bar with its verdict, and Load."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame

from outrider.errors import OutriderError
from outrider.fit.advice.figures import idle_meters, meters
from outrider.models.gguf.info import inspect_model
from outrider.models.library import add_path
from outrider.service import jobs
from outrider.service.jobs import Job
from outrider.settings import ModelSettings
from outrider.ui import theme
from outrider.ui.fit.levels import verdict_level
from outrider.ui.fit.memory_bar import MemoryBar
from outrider.ui.model_bar.draft_line import DraftLine
from outrider.ui.model_bar.folders_dialog import FoldersDialog
from outrider.ui.model_bar.load_control import LoadControl
from outrider.ui.model_bar.picker import ModelPicker
from outrider.ui.model_bar.rows import draft_rows, main_rows
from outrider.ui.model_bar.settings_dialog import SettingsDialog
from outrider.ui.model_bar.speculation import SpeculationControl
from outrider.ui.model_bar.status import status_text
from outrider.ui.model_bar.troubles import Troubles
from outrider.ui.widgets import (
    Button,
    ElidedLabel,
    IconButton,
    Label,
    column,
    open_once,
    row,
    set_role,
    set_tooltip,
)
from outrider.ui.workspace import QtWorkspace

Role = Literal["main", "draft"]

_POLL_MILLISECONDS = 2000


class ModelBar(QFrame):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._advisor = advisor = workspace.advisor
        self._picks = {"main": Job(), "draft": Job()}
        self.pickers: dict[Role, ModelPicker] = {
            "main": ModelPicker("Main model", "Choose or drop a model"),
            "draft": ModelPicker("Draft model", "No draft", models_first=True),
        }
        self.speculation = SpeculationControl(workspace)
        self.memory = MemoryBar()
        self.verdict = Label(role="muted")
        self.details_button = Button("Details", partial(workspace.page_requested.emit, "fit"), "quiet")
        self.settings_button = IconButton("settings", "Context, cache and placement", self.open_settings)
        self.status = ElidedLabel(role="small")
        self.troubles = Troubles(workspace, advisor, self.open_settings)
        self.load = LoadControl(workspace, advisor, self.troubles)
        self.draft_line = DraftLine(workspace)
        self._lay_out()

        for role, picker in self.pickers.items():
            picker.picked.connect(partial(self.pick, role))
            picker.opened.connect(advisor.rescan)
            picker.folders_requested.connect(self.open_folders)
        self.pickers["draft"].download_requested.connect(self.draft_line.download)
        for signal in (advisor.listing_changed, advisor.changed, workspace.choice_changed):
            signal.connect(self._show_lists)
        advisor.changed.connect(self._show_estimate)
        workspace.trying_changed.connect(self._show_estimate)
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()
        self.load.refresh()
        self._show_lists()
        self._show_estimate()

    def pick(self, role: Role, given: str) -> None:
        """Choose a model by its path as the user gave it. A wrong file leaves the choice as it was."""
        self._picks[role].abandon()
        if not given:
            self._advisor.drop_draft()
            return
        listed = {entry.path for entry in self._advisor.entries}

        def check(job: Job) -> Path:
            path = inspect_model(given, or_head=role == "draft").path
            job.check()
            if path not in listed:
                with suppress(OutriderError):  # a list that cannot be saved need not stop the choice
                    add_path(path)
            return path

        def refuse(error: OutriderError) -> None:
            self.troubles.say(str(error), "danger", ("Choose another file…", self.pickers[role].browse))

        self._picks[role] = jobs.start(check, on_done=partial(self._choose, role), on_failed=refuse)

    def open_settings(self) -> None:
        open_once(SettingsDialog(self._workspace, self))

    def open_folders(self) -> None:
        open_once(FoldersDialog(self._workspace, self))

    def _lay_out(self) -> None:
        self.setProperty("role", "bar")
        models = row(
            Label("Main", "muted", tip="The model that writes the answer (the target model)"),
            self.pickers["main"],
            Label(
                "Draft",
                "muted",
                tip="A small model, best of the same family, or a trained head, which guesses ahead",
            ),
            self.pickers["draft"],
            self.speculation,
        )
        for index in (4, 2):
            models.insertSpacing(index, theme.S)
        memory = row(self.memory, self.verdict, self.details_button, self.settings_button, self.load)
        # The progress takes the status line's place, so that the page below does not jump.
        set_role(self.load.progress.cancel_button, "quiet")
        for line in (self.status, self.load.progress):
            line.setFixedHeight(self.fontMetrics().height() + theme.S)
        notices = self.troubles, self.draft_line, self.draft_line.progress
        box = column(models, memory, self.status, self.load.progress, *notices, spacing=theme.XS)
        box.insertSpacing(1, theme.XS)
        box.setContentsMargins(theme.L, theme.S, theme.L, theme.XS)
        self.setLayout(box)

    def _choose(self, role: Role, path: Path) -> None:
        self.troubles.clear()
        before = getattr(self._workspace.choice, role)
        if before is None or before.path != path:
            self._workspace.choose(**{role: ModelSettings(path)})
        if not any(entry.path == path for entry in self._advisor.entries):
            self._workspace.library_changed.emit()

    def _poll(self) -> None:
        if self.isVisible() and not self.window().isMinimized():
            self._advisor.devices.poll()

    def _show_lists(self) -> None:
        advisor, choice, found = self._advisor, self._workspace.choice, self._advisor.inspection
        main, draft = (model.path if model else None for model in (choice.main, choice.draft))
        main_info = found.main if found.paths[0] == main else None
        draft_info = found.draft if found.paths[1] == draft else None
        self.pickers["main"].show_rows(main_rows(advisor.entries, main, main_info), main)
        candidates = advisor.candidates if main_info else None
        self.pickers["draft"].show_rows(
            draft_rows(advisor.entries, candidates, draft, draft_info, found.pairing, advisor.offer), draft
        )

    def _show_estimate(self) -> None:
        report, machine = self._advisor.report, self._advisor.devices.machine
        if report:
            self.memory.show_meters(meters(self._advisor.loaded_plan() or report.verdict.plan))
        else:
            self.memory.show_meters(idle_meters(machine.devices) if machine else ())
        # One verdict at a time: a trial on the Fit page has its own.
        self.verdict.setText(report.verdict.headline if report and not self._workspace.is_trying else "")
        set_role(self.verdict, verdict_level(report.verdict) if report else "muted")
        set_tooltip(self.verdict, report.verdict.reason if report else "")
        self.details_button.setVisible(report is not None)
        self.details_button.setText("Advice" if report and report.advice else "Details")
        status = status_text(self._workspace, report, machine)
        self.status.setText(status)
        self.status.setHidden(self._workspace.loading)
        set_tooltip(self.status, status)
