"""The buttons that switch between pages."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QPushButton, QWidget

from outrider.ui import theme
from outrider.ui.icons import icon
from outrider.ui.widgets import column

PAGES = ("chat", "compare", "fit", "models")


class Navigation(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.buttons = {name: QPushButton(f"  {name.title()}") for name in PAGES}
        self._group = QButtonGroup(self)
        for number, (name, button) in enumerate(self.buttons.items()):
            button.setCheckable(True)
            button.setProperty("role", "navigation")
            button.setAccessibleName(f"{name.title()} page")
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self._group.addButton(button, number)
        self._group.idClicked.connect(lambda number: self.chosen.emit(PAGES[number]))
        self._group.idToggled.connect(self._restyle)
        self.setLayout(column(*self.buttons.values(), spacing=2))
        theme.follow(self._restyle)

    def _restyle(self) -> None:
        for name, button in self.buttons.items():
            button.setIcon(icon(name, theme.colors().accent if button.isChecked() else None))
