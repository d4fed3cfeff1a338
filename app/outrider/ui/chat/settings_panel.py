"""The system prompt, sampling, where answers end, and the chat template."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QRegularExpression, QSignalBlocker
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QGridLayout, QLineEdit, QSpinBox, QWidget

from outrider.chat.presets import PRESETS, preset_name
from outrider.prompting.built_in import BUILT_IN_TEMPLATES
from outrider.service.answering import Answering
from outrider.service.chats import Chats
from outrider.settings import MAX_SEED
from outrider.ui import theme
from outrider.ui.chat.system_prompt import SystemPrompt
from outrider.ui.text_edit import TextEdit
from outrider.ui.widgets import Label, column, named
from outrider.ui.workspace import QtWorkspace

_MODELS_OWN = "The model's own"
# A field of `Sampling`: its name, range and step, and what it does.
_FIELDS = {
    "temperature": ("Temperature", 0, 5, 0.1, "Higher is more varied; 0 always takes the likeliest token"),
    "top_k": ("Top-k", 0, 100_000, 1, "Pick among this many of the likeliest tokens; 0 is no limit"),
    "top_p": ("Top-p", 0, 1, 0.05, "Pick among the likeliest tokens that add up to this probability"),
    "min_p": ("Min-p", 0, 1, 0.01, "Leave out tokens less likely than this share of the likeliest"),
    "repeat_penalty": ("Repeat penalty", 0.05, 5, 0.05, "Above 1 discourages repeating recent tokens"),
}


class TemplatePicker(QComboBox):
    def __init__(self, answering: Answering) -> None:
        super().__init__()
        self._answering = answering
        self.setAccessibleName("Chat template")
        self.addItems(["Automatic", *BUILT_IN_TEMPLATES])
        self.activated.connect(self._pick)
        answering.template_changed.connect(self._show_current)
        self._show_current()

    def _show_current(self) -> None:
        self.setCurrentIndex(max(0, self.findText(self._answering.template or "")))

    def _pick(self, index: int) -> None:
        self._answering.set_template(self.itemText(index) if index else None)


class SettingsPanel(QWidget):
    def __init__(self, workspace: QtWorkspace, chats: Chats, answering: Answering) -> None:
        super().__init__()
        self._workspace = workspace
        self.system_prompt = SystemPrompt(chats, workspace.preferences)
        self.system = self.system_prompt.box
        self.preset = QComboBox(placeholderText="Custom")
        self.preset.addItems([_MODELS_OWN, *PRESETS])
        self.preset.textActivated.connect(self._apply_preset)
        self._form = QGridLayout()
        self._form.setColumnStretch(1, 1)
        self._add(
            "Preset",
            self.preset,
            "Sets the five values below. The model's own are those that its file recommends.",
        )
        self.fields = {key: self._add_number(key, *details) for key, details in _FIELDS.items()}
        self.seed = QLineEdit(placeholderText="New each answer")
        self.seed.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,20}"), self))
        self.seed.textEdited.connect(
            lambda text: self._change(seed=min(int(text), MAX_SEED) if text else None)
        )
        self._add("Seed", self.seed, "Pin a seed to get the same answer again")
        self.limit = QSpinBox(maximum=2**24, singleStep=128, suffix=" tokens")
        self.limit.setSpecialValueText("None")
        self.limit.setValue(min(answering.max_tokens or 0, self.limit.maximum()))
        self.limit.valueChanged.connect(partial(workspace.preferences.set, "max_tokens"))
        self._add(
            "Answer limit", self.limit, "Cut an answer off after so many tokens. Continue goes on from there."
        )
        self.stops = TextEdit("Stop strings", placeholderText="One to a line")
        self.stops.setFixedHeight(2 * self.fontMetrics().lineSpacing() + theme.L + theme.XS)
        self.stops.setPlainText(workspace.preferences.get("stop_strings", ""))
        self.stops.textChanged.connect(self._set_stops)
        self._add(
            "Stop strings", self.stops, "An answer ends just before any of these. Write a line break as \\n."
        )
        self.template = TemplatePicker(answering)
        self._add(
            "Template", self.template, "How messages are laid out for the main model. Automatic is its own."
        )
        self.setLayout(
            column(self.system_prompt, Label("Sampling", "strong"), self._form, grow=self.system_prompt)
        )
        workspace.sampling_changed.connect(self._show_sampling)
        self._show_sampling()

    def _add(self, name: str, field: QWidget, tip: str) -> None:
        field.setMinimumWidth(4 * theme.XL)
        index = self._form.count() // 2
        self._form.addWidget(Label(name, tip=tip), index, 0)
        self._form.addWidget(named(name, field, tip), index, 1)

    def _add_number(
        self, key: str, name: str, low: float, high: float, step: float, tip: str
    ) -> QDoubleSpinBox:
        box = QDoubleSpinBox(decimals=0 if step == 1 else 2, minimum=low, maximum=high, singleStep=step)
        box.valueChanged.connect(lambda value: self._change(**{key: int(value) if step == 1 else value}))
        self._add(name, box, tip)
        return box

    def _set_stops(self) -> None:
        self._workspace.preferences.set("stop_strings", self.stops.toPlainText())

    def _apply_preset(self, name: str) -> None:
        seed = self._workspace.sampling.seed
        if name == _MODELS_OWN:
            self._workspace.reset_sampling()
            self._change(seed=seed)
        else:
            self._workspace.set_sampling(replace(PRESETS[name], seed=seed))
        self._show_sampling()

    def _change(self, **changes: Any) -> None:
        """Only what was touched counts as the user's choice; the rest goes on following the model."""
        self._workspace.set_sampling(replace(self._workspace.sampling, **changes))

    def _show_sampling(self) -> None:
        sampling = self._workspace.sampling
        for key, box in self.fields.items():
            with QSignalBlocker(box):
                box.setValue(getattr(sampling, key))
        if self.seed.text() != (seed := "" if sampling.seed is None else str(sampling.seed)):
            self.seed.setText(seed)
        own = _MODELS_OWN if replace(sampling, seed=None) == self._workspace.recommended else ""
        self.preset.setCurrentIndex(self.preset.findText(preset_name(sampling) or own))
