"""The set-up for a program and a model of the library, ready to copy."""

from dataclasses import replace

from PySide6.QtGui import QFontDatabase, QGuiApplication, QShowEvent
from PySide6.QtWidgets import QComboBox, QPlainTextEdit, QWidget

from outrider.api.clients import CLIENTS, Endpoint
from outrider.api.codecs.base import Json
from outrider.api.listing import list_models
from outrider.fit.estimate.placement import CONTEXT_LIMIT
from outrider.service import jobs
from outrider.service.jobs import Job
from outrider.service.serving import Serving
from outrider.ui.widgets import Button, Label, column, named, row

_ANY_MODEL = "outrider"  # names no model, so the loaded one answers
_LINES = 8


class RecipePanel(QWidget):
    def __init__(self, serving: Serving) -> None:
        super().__init__()
        self._serving, self._listing = serving, Job()
        self._endpoint = Endpoint("", _ANY_MODEL, None, needs_key=False)
        self.client, self.model = named("Program", QComboBox()), named("Model", QComboBox())
        self.client.addItems(list(CLIENTS))
        self.model.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.instruction = Label(role="muted", wrap=True)
        self.text = named("The set-up", QPlainTextEdit(readOnly=True))
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text.setFixedHeight(_LINES * self.text.fontMetrics().lineSpacing() + self.fontMetrics().height())
        self.copy_button = Button(
            "Copy the set-up", lambda: QGuiApplication.clipboard().setText(self.text.toPlainText())
        )
        choices = row(self.client, self.model, self.copy_button, grow=self.model)
        self.setLayout(column(choices, self.instruction, self.text))
        for box in (self.client, self.model):
            box.currentIndexChanged.connect(self._write)

    def show_server(self, url: str, needs_key: bool) -> None:
        self._endpoint = replace(self._endpoint, url=url, needs_key=needs_key)
        self._write()
        if self.isVisible():
            self._list()

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    def _list(self) -> None:
        self._listing.abandon()
        self._listing = jobs.start(
            lambda job: list_models(self._serving, job.check), on_done=self._show_models
        )

    def _show_models(self, models: list[Json]) -> None:
        picked = self.model.currentText()
        self.model.clear()
        for each in models:
            context = each.get("max_model_len", 0)  # a shorter one may yet grow
            self.model.addItem(each["id"], context if context >= CONTEXT_LIMIT else None)
        self.model.setCurrentIndex(max(self.model.findText(picked), 0))

    def _write(self) -> None:
        model, context = self.model.currentText() or _ANY_MODEL, self.model.currentData()
        recipe = CLIENTS[self.client.currentText()](replace(self._endpoint, model=model, context=context))
        self.instruction.setText(recipe.instruction)
        self.text.setPlainText(recipe.text)
