"""The message box with its attachments, switches, context meter and Send."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QProgressBar, QWidget

from outrider.chat.attachments import is_quick, read_attachment
from outrider.chat.conversation import Attachment
from outrider.errors import InputError
from outrider.service import jobs
from outrider.service.chats import keep_ahead
from outrider.ui import theme
from outrider.ui.chat.message_box import MessageBox
from outrider.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    IconButton,
    column,
    empty_out,
    holding,
    named,
    row,
    set_tooltip,
)

_MOST_LISTED = 4


_Read = tuple[list[Attachment], list[str]]  # and why each of the others was refused


def _read(paths: list[Path], job: jobs.Job | None = None) -> _Read:
    added, problems = [], []
    for path in paths:
        try:
            added.append(keep_ahead(read_attachment(path, job.check)) if job else read_attachment(path))
        except InputError as error:
            problems.append(str(error))
        if job:
            job.check()
    return added, problems


class Composer(QWidget):
    changed = Signal()  # the text or the attachments
    attached = Signal()
    send_requested = Signal()
    stop_requested = Signal()
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.attachments: tuple[Attachment, ...] = ()
        self._busy = self._loading = False
        self._reading: dict[jobs.Job, str] = {}  # with the names of its files
        self._send_when_read = False
        self._files = column(spacing=0)
        self.box = MessageBox("Message")
        self.box.setPlaceholderText("Write a message. Enter sends, Shift+Enter adds a line.")
        self.box.textChanged.connect(self._on_change)
        self.box.submitted.connect(self._send)
        self.box.escaped.connect(self.stop_requested)
        self.box.files_given.connect(self.attach)
        self.attach_button = IconButton("attach", "Attach text, PDF or Word files", self.choose_files)
        self.tint = QCheckBox("Show guesses")
        set_tooltip(self.tint, "Tint each token by who proposed it")
        self.thinking = QCheckBox("Thinking")
        set_tooltip(self.thinking, "Let the model reason before it answers")
        self.meter = named("Context used", QProgressBar(textVisible=False))
        self.meter.setFixedWidth(2 * theme.XL)
        self.meter_text = ElidedLabel(
            role="small", tip="Tokens in this conversation, out of the most the model can see"
        )
        self.send_button = Button("Send", self._press, "primary")
        self.send_button.setMinimumWidth(3 * theme.XL)
        tools = (
            self.attach_button,
            self.tint,
            self.thinking,
            STRETCH,
            self.meter,
            self.meter_text,
            self.send_button,
        )
        self.setLayout(column(self._files, self.box, row(*tools)))
        self._show_button()

    def show_unsent(self, text: str, attachments: tuple[Attachment, ...]) -> None:
        self._loading, self._send_when_read = True, False
        if text != self.box.text():
            self.box.setPlainText(text)
            self.box.moveCursor(self.box.textCursor().MoveOperation.End)
        self._set_attachments(attachments)
        self._loading = False

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._show_button()

    def show_context(self, used: int, context: int | None) -> None:
        for widget in (self.meter, self.meter_text):
            widget.setVisible(context is not None)
        if context:
            self.meter.setRange(0, context)
            self.meter.setValue(min(used, context))
            self.meter_text.setText(f"{used:,} / {context:,} tokens")

    def choose_files(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self, "Attach files")
        self.attach([Path(name) for name in names])

    def attach(self, paths: list[Path]) -> None:
        """All but small text files are read on another thread."""
        if is_quick(paths):
            self._take(_read(paths))
            return
        job = jobs.start(
            partial(_read, paths), on_done=self._take, on_failed=lambda error: self._take(([], [str(error)]))
        )
        job.ended.connect(partial(self._end_reading, job))
        self._reading[job] = ", ".join(path.name for path in paths)
        self._set_attachments(self.attachments)

    @property
    def is_reading(self) -> bool:
        return bool(self._reading)

    def _end_reading(self, job: jobs.Job) -> None:
        if self._reading.pop(job, None) is not None:
            self._set_attachments(self.attachments)
        if self._send_when_read:
            self._send()

    def _cancel_reading(self, job: jobs.Job) -> None:
        job.abandon()
        self._send_when_read = False
        self._end_reading(job)

    def _take(self, result: _Read) -> None:
        added, problems = result
        if added:
            self._set_attachments(tuple(dict.fromkeys([*self.attachments, *added])))
            self.attached.emit()
        if problems:
            self._send_when_read = False
            self.refused.emit("\n".join(problems[:_MOST_LISTED]))

    def _set_attachments(self, attachments: tuple[Attachment, ...]) -> None:
        self.attachments = attachments
        empty_out(self._files)
        groups = [(each,) for each in attachments] if len(attachments) <= _MOST_LISTED else [attachments]
        for group in groups:
            names = ", ".join(each.label for each in group)
            self._add_chip(names, IconButton("close", f"Remove {names}", partial(self._detach, group)))
        for job, names in self._reading.items():
            self._add_chip(
                f"Reading {names}…", IconButton("close", "Cancel", partial(self._cancel_reading, job))
            )
        self._on_change()

    def _add_chip(self, text: str, button: IconButton) -> None:
        self._files.addWidget(holding(row(button, ElidedLabel(text, "muted"), spacing=theme.XS)))

    def _detach(self, group: tuple[Attachment, ...]) -> None:
        self.box.setFocus()
        self._set_attachments(tuple(each for each in self.attachments if each not in group))

    def _on_change(self) -> None:
        self._show_button()
        if not self._loading:
            self.changed.emit()

    def _show_button(self) -> None:
        self.send_button.setText("Stop" if self._busy else "Send")
        self.send_button.setEnabled(self._busy or bool(self.attachments or self.box.text().strip()))

    def _send(self) -> None:
        self._send_when_read = self.is_reading and not self._busy
        if not self._busy and not self.is_reading and self.send_button.isEnabled():
            self.send_requested.emit()

    def _press(self) -> None:
        self.box.setFocus()
        if self._busy:
            self.stop_requested.emit()
        else:
            self._send()
