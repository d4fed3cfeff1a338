"""The changes that would make the models fit, each one click away."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from outrider.fit.advice.remedies import Advice
from outrider.fit.advice.wording import outcome_text
from outrider.ui.widgets import Button, Label, column, row


class AdviceRow(QWidget):
    def __init__(self, on_try: Callable[[object], object] = bool) -> None:
        super().__init__()
        self._change: object = None
        self.text, self.outcome = Label(wrap=True), Label(role="small", wrap=True)
        self.button = Button("Try", lambda: on_try(self._change))
        texts = column(self.text, self.outcome, spacing=0)
        self.setLayout(row(texts, self.button, grow=texts))

    def show_change(self, change: object, name: str, text: str, outcome: str) -> None:
        self._change = change
        self.button.setAccessibleName(name)
        self.text.setText(text)
        self.outcome.setText(outcome)


class AdvicePanel(QWidget):
    applied = Signal(object)  # Advice

    def __init__(self) -> None:
        super().__init__()
        self.advice: Sequence[Advice] = ()
        self.rows: list[AdviceRow] = []  # reused, since building widgets would make the slider stutter
        self._box = column(Label("Other changes that work", "heading"))
        self.setLayout(self._box)

    def show_advice(self, advice: Sequence[Advice]) -> None:
        self.advice = advice
        while len(self.rows) < len(advice):
            self.rows.append(AdviceRow(self.applied.emit))
            self._box.addWidget(self.rows[-1])
        for index, shown in enumerate(self.rows):
            shown.setVisible(index < len(advice))
        for shown, each in zip(self.rows, advice, strict=False):
            shown.show_change(each, each.text, each.text, outcome_text(each))
