"""Adding another machine's devices. Only the engine connects, since a remote serves one client at a time."""

from functools import partial

from PySide6.QtWidgets import QDialog, QLayout, QLineEdit, QWidget

from outrider.engine.requests import DescribeBuild
from outrider.errors import InputError, OutriderError
from outrider.hardware.build import Build
from outrider.service.jobs import Job
from outrider.settings import check_address
from outrider.ui import theme
from outrider.ui.notices import Notice, ProgressRow
from outrider.ui.widgets import STRETCH, Button, Label, column, named, row
from outrider.ui.workspace import QtWorkspace

_ABOUT = (
    "Run 'outrider share --port N' on the other machine, and give its address here. The main model then goes "
    "there, and the draft stays on this machine.\n\nThe connection has no password and no encryption: use it "
    "on a network that you trust, or through an SSH tunnel."
)


class RemoteDialog(QDialog):
    def __init__(self, workspace: QtWorkspace, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._job = Job()
        self.setWindowTitle("Add remote device")
        self.address = named("Address", QLineEdit(placeholderText="HOST:PORT"))
        self.address.setMinimumWidth(440)
        self.notice = Notice(closable=False)
        self.progress = ProgressRow()
        self.progress.cancel_button.hide()
        self.add_button = Button("Connect and add", self._connect, "primary")
        self.add_button.setDefault(True)
        buttons = row(STRETCH, Button("Cancel", self.reject), self.add_button)
        about = Label(_ABOUT, "muted", wrap=True)
        box = column(
            about, self.address, self.progress, self.notice, buttons, spacing=theme.M, margin=theme.L
        )
        box.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(box)

    def reject(self) -> None:
        self._job.abandon()
        super().reject()

    def _connect(self) -> None:
        address = self.address.text().strip()
        try:
            check_address(address)
        except InputError as error:
            self.notice.show_message(str(error))
            return
        remotes = tuple(dict.fromkeys((*self._workspace.choice.remotes, address)))
        self.notice.hide()
        self.add_button.setEnabled(False)
        self.progress.show_progress(f"Connecting to {address}")
        self._job = self._workspace.submit(
            DescribeBuild(remotes),
            on_done=partial(self._connected, remotes),
            on_failed=self._failed,
            on_cancelled=partial(self._failed, OutriderError("The connection was cancelled.")),
        )

    def _connected(self, remotes: tuple[str, ...], build: Build) -> None:
        self._workspace.advisor.devices.accept(remotes, build)  # first, to spare asking again
        self._workspace.choose(remotes=remotes)
        self.accept()

    def _failed(self, error: OutriderError) -> None:
        self.progress.hide()
        self.add_button.setEnabled(True)
        self.notice.show_message(str(error))
