"""The message box with its attachments, switches, context meter and Send."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QProgressBar, QWidget

from outrider.chat.attachments import is_quick, read_with_encoding
from outrider.chat.conversation import Attachment
from outrider.errors import InputError
from outrider.service import jobs
from outrider.service.chats import keep_ahead
from outrider.text_files import UnsureEncodingError
from outrider.ui import theme
from outrider.ui.chat.attachment_view import AttachmentDialog, AttachmentLink, EncodingDialog, TextSource
from outrider.ui.chat.message_box import MessageBox
from outrider.ui.chat.thinking_picker import ThinkingPicker
from outrider.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    IconButton,
    column,
    empty_out,
    holding,
    named,
    open_once,
    row,
    set_tooltip,
)

_MOST_LISTED = 4


@dataclass(slots=True)
class _Read:
    added: dict[Attachment, TextSource | None] = field(default_factory=dict)
    unsure: list[TextSource] = field(default_factory=list)  # each with the likeliest encoding
    problems: list[str] = field(default_factory=list)


def _read(paths: list[Path], job: jobs.Job | None = None) -> _Read:
    read = _Read()
    for path in paths:
        try:
            attachment, encoding = read_with_encoding(path, check=job.check if job else bool)
            source = TextSource(path, encoding) if encoding else None
            read.added[keep_ahead(attachment) if job else attachment] = source
        except UnsureEncodingError as error:
            read.unsure.append(TextSource(path, error.guess))
        except InputError as error:
            read.problems.append(str(error))
        if job:
            job.check()
    return read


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
        self._sources: dict[int, TextSource] = {}  # by the attachment's hash, so that no text is held on to
        self._unsure: list[TextSource] = []  # the first is being asked about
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
        self.thinking = ThinkingPicker()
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
            partial(_read, paths),
            on_done=self._take,
            on_failed=lambda error: self._take(_Read(problems=[str(error)])),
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

    def _take(self, read: _Read) -> None:
        if read.added:
            self._sources |= {hash(each): source for each, source in read.added.items() if source}
            self._set_attachments(tuple(dict.fromkeys([*self.attachments, *read.added])))
            self.attached.emit()
        if read.problems or read.unsure:
            self._send_when_read = False
        if read.problems:
            self.refused.emit("\n".join(read.problems[:_MOST_LISTED]))
        is_asking = bool(self._unsure)
        self._unsure += read.unsure
        if not is_asking:
            self._ask_encoding()

    def _ask_encoding(self) -> None:
        if self._unsure:
            dialog = EncodingDialog(self, self._unsure[0])
            dialog.chosen.connect(lambda attachment, source: self._take(_Read({attachment: source})))
            dialog.finished.connect(self._ask_next)
            open_once(dialog)

    def _ask_next(self) -> None:
        self._unsure.pop(0)
        self._ask_encoding()

    def _open(self, attachment: Attachment) -> None:
        if source := self._sources.get(hash(attachment)):
            dialog = EncodingDialog(self, source, attachment)
            dialog.chosen.connect(partial(self._replace, attachment))
            open_once(dialog)
        else:
            open_once(AttachmentDialog(self, attachment))

    def _replace(self, old: Attachment, new: Attachment, source: TextSource) -> None:
        self.attachments = tuple(new if each == old else each for each in self.attachments)
        self._take(_Read({new: source}))

    def _set_attachments(self, attachments: tuple[Attachment, ...]) -> None:
        self.attachments = attachments
        empty_out(self._files)
        groups = [(each,) for each in attachments] if len(attachments) <= _MOST_LISTED else [attachments]
        for group in groups:
            names = ", ".join(each.label for each in group)
            remove = IconButton("close", f"Remove {names}", partial(self._detach, group))
            self._add_chip(remove, AttachmentLink(group, self._open))
        for job, names in self._reading.items():
            cancel = IconButton("close", "Cancel", partial(self._cancel_reading, job))
            self._add_chip(cancel, ElidedLabel(f"Reading {names}…", "muted"))
        self._on_change()

    def _add_chip(self, button: IconButton, text: QWidget) -> None:
        self._files.addWidget(holding(row(button, text, STRETCH, spacing=theme.XS)))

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
