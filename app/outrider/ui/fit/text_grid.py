"""A small table of labels: names on the left, figures right-aligned."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from outrider.ui import theme
from outrider.ui.widgets import Label


class TextGrid(QWidget):
    def __init__(self, *, has_heading: bool = False) -> None:
        super().__init__()
        self._has_heading = has_heading
        self._cells: dict[tuple[int, int], Label] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setHorizontalSpacing(theme.L)
        self._grid.setVerticalSpacing(theme.XS)
        self._grid.setColumnStretch(0, 1)
        self.rows: Sequence[Sequence[str]] = ()

    def show_rows(self, rows: Sequence[Sequence[str]]) -> None:
        self.rows = rows
        texts = {(down, across): text for down, row in enumerate(rows) for across, text in enumerate(row)}
        for down, across in texts.keys() - self._cells.keys():
            is_name = across == 0 or (down == 0 and self._has_heading)
            label = self._cells[down, across] = Label(role="muted" if is_name else "body")
            label.setAlignment(Qt.AlignmentFlag.AlignRight if across else Qt.AlignmentFlag.AlignLeft)
            self._grid.addWidget(label, down, across)
        for place, label in self._cells.items():
            label.setText(texts.get(place, ""))
            label.setVisible(place in texts)
