"""The switch that serves the loaded models. Closing the dialog leaves them served."""

from typing import Self

from PySide6.QtCore import QSize
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QMainWindow

from outrider.api.server import Server
from outrider.errors import OutriderError
from outrider.service.serving import Serving
from outrider.ui import theme
from outrider.ui.notices import Notice
from outrider.ui.serving.access import AccessForm
from outrider.ui.serving.requests import RecentRequests
from outrider.ui.widgets import STRETCH, Button, Label, column, row, scrolling
from outrider.ui.workspace import QtWorkspace

_CHARTS_WIDTH = 290
_USUAL_SIZE = QSize(1000, 640)


class ApiDialog(QDialog):
    def __init__(self, window: QMainWindow, workspace: QtWorkspace) -> None:
        super().__init__(window)
        self._window, self._workspace = window, workspace
        self.serving = Serving(workspace)
        self.server: Server | None = None
        self.setWindowTitle("Local API")
        self.switch = QCheckBox("&Serve the loaded models to other programs")
        self.address = QLineEdit(readOnly=True, placeholderText="The address shows here")
        self.address.setAccessibleName("The address to give to other programs")
        self.copy_button = Button("Copy", lambda: QGuiApplication.clipboard().setText(self.address.text()))
        self.status, self.notice = Label(role="muted", wrap=True), Notice()
        self.access = AccessForm(workspace.preferences)
        self.access.hide()
        self.access_button = Button("Port and access…", role="quiet")
        self.access_button.setCheckable(True)
        self.requests = RecentRequests(self.serving)
        self._reminder = Button("", self.present, "quiet")
        window.statusBar().addPermanentWidget(self._reminder)
        self._lay_out()
        self.switch.toggled.connect(self._switch)
        self.access_button.toggled.connect(self.access.setVisible)
        workspace.loaded_changed.connect(self._show_state)
        workspace.closing.connect(self._shut)
        self._show_state()

    @classmethod
    def of(cls, window: QMainWindow, workspace: QtWorkspace) -> Self:
        return window.findChild(cls) or cls(window, workspace)

    def present(self) -> None:
        self.show()
        self.raise_()
        self.activateWindow()

    def _lay_out(self) -> None:
        left = column(
            row(self.switch, STRETCH, self.access_button),
            row(self.address, self.copy_button),
            self.status,
            self.notice,
            self.access,
            self.requests,
            grow=self.requests,
        )
        charts = scrolling(self.requests.speed)
        charts.setFixedWidth(_CHARTS_WIDTH)
        self.setLayout(row(left, charts, spacing=theme.XL, margin=theme.L))
        self.resize(self._window.size().boundedTo(_USUAL_SIZE))

    def _switch(self, on: bool) -> None:
        self.notice.hide()
        if on:
            self._start()
        elif server := self.server:
            self.server = None
            server.close()
        self._show_state()

    def _start(self) -> None:
        workspace = self._workspace
        try:
            self.server = Server(self.serving, self.access.settings())
        except OutriderError as error:
            self.switch.setChecked(False)
            self.access_button.setChecked(True)
            self.notice.show_message(str(error))
            return
        self.access.remember()
        if workspace.settings and not workspace.loaded and not workspace.loading:
            workspace.load()

    def _shut(self) -> None:
        self.switch.setChecked(False)
        self.hide()

    def _show_state(self) -> None:
        url, loaded = self.server.url if self.server else "", self.serving.models
        self.address.setText(url)
        self.copy_button.setEnabled(bool(url))
        self.access.setEnabled(not url)
        self._reminder.setText(f"Serving at {url}")
        self._window.statusBar().setVisible(bool(url))
        if not url:
            self.status.setText(
                "Editors and scripts that speak OpenAI's protocol can then use them, with Auto."
            )
        elif self._workspace.loading:
            self.status.setText("Loading the models. Requests wait until that is done.")
        elif loaded:
            name = loaded.settings.main.path.stem
            self.status.setText(f"Give this to the program as its OpenAI base URL. The model is {name}.")
        else:
            self.status.setText("No model is loaded, so requests are refused. Load one in the main window.")
