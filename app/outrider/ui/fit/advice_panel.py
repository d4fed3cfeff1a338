"""The changes that would make the models fit, each one click away."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from outrider.fit.advice import Advice
from outrider.fit.wording import outcome_text
from outrider.ui import theme
from outrider.ui.widgets import Button, Label, column, row


class AdviceRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.text, self.outcome = Label(wrap=True), Label(role="small", wrap=True)
        self.button = Button("Try")
        texts = column(self.text, self.outcome, spacing=0)
        self.setLayout(row(texts, self.button, grow=texts))


class AdvicePanel(QWidget):
    applied = Signal(object)  # Advice

    def __init__(self) -> None:
        super().__init__()
        self.advice: Sequence[Advice] = ()
        self.rows: list[AdviceRow] = []  # reused, since building widgets would make the slider stutter
        self._title = Label(role="heading")
        self._box = column(self._title, spacing=theme.S)
        self.setLayout(self._box)

    def show_advice(self, advice: Sequence[Advice]) -> None:
        self.advice = advice
        self._title.setText("Other changes that work")
        while len(self.rows) < len(advice):
            added = AdviceRow()
            added.button.clicked.connect(partial(self._apply, len(self.rows)))
            self.rows.append(added)
            self._box.addWidget(added)
        for index, shown in enumerate(self.rows):
            shown.setVisible(index < len(advice))
        for shown, each in zip(self.rows, advice, strict=False):
            shown.text.setText(each.text)
            shown.outcome.setText(outcome_text(each))
            shown.button.setAccessibleName(each.text)

    def _apply(self, index: int, _checked: bool = False) -> None:
        self.applied.emit(self.advice[index])
