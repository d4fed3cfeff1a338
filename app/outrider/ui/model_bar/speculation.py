"""Auto, a fixed number of guesses, or Off. It applies from the next answer, with no reload."""

from PySide6.QtWidgets import QSpinBox, QWidget

from outrider.settings import MAX_GUESSES
from outrider.ui.widgets import Label, Segmented, named, row, set_tooltip
from outrider.ui.workspace import QtWorkspace

_TIPS = {
    "auto": "Plans each round: guesses from the draft model or copied from the conversation, when they pay.",
    "fixed": "Exactly this many guesses of the draft model each round. Needs a draft.",
    "off": "The main model alone, one token at a time.",
}


class SpeculationControl(QWidget):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.mode = Segmented("Speculation", {"auto": "Auto", "fixed": "Fixed", "off": "Off"})
        self.length = named("Guesses a round", QSpinBox(minimum=1, maximum=MAX_GUESSES, value=3))
        set_tooltip(self.length, "Guesses a round (the draft length)")
        for key, tip in _TIPS.items():
            set_tooltip(self.mode.buttons[key], tip)
        self.setLayout(row(Label("Speculation", "muted", tip="Speculative decoding"), self.mode, self.length))
        self._show()
        self.mode.chosen.connect(self._apply)
        self.length.valueChanged.connect(self._apply)
        workspace.speculation_changed.connect(self._show)
        workspace.choice_changed.connect(self._show)

    def _show(self) -> None:
        speculation = self._workspace.speculation
        is_fixed = isinstance(speculation, int)
        self.mode.set_value("fixed" if is_fixed else "off" if speculation == "off" else "auto")
        self.mode.buttons["fixed"].setEnabled(self._workspace.choice.draft is not None)
        self.length.setVisible(is_fixed)
        if isinstance(speculation, int):
            self.length.setValue(speculation)

    def _apply(self) -> None:
        mode = self.mode.value()
        self._workspace.set_speculation(
            self.length.value() if mode == "fixed" else "off" if mode == "off" else "auto"
        )
