"""A sortable table of rows, with the selected row's detail and the buttons that act on it underneath."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from outrider.ui import theme
from outrider.ui.models.rows import Row
from outrider.ui.widgets import Label, column, row, tooltip

_FIGURE_COLUMNS = ("Parameters", "Size", "Download")
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class _Item(QTreeWidgetItem):
    row: Row

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        view = self.treeWidget()
        index = view.sortColumn() if view else 0
        return isinstance(other, _Item) and self.row.cells[index].key < other.row.cells[index].key


class Table(QWidget):
    selection_changed = Signal()

    def __init__(
        self, name: str, columns: Sequence[str], buttons: Sequence[QWidget], hint: str, wide: int = 0
    ) -> None:
        """`hint` shows while no row is selected. The column numbered `wide` takes up the spare room."""
        super().__init__()
        self._hint = hint
        self._items: dict[Any, _Item] = {}
        self._figures = [index for index, title in enumerate(columns) if title in _FIGURE_COLUMNS]
        self.view = QTreeWidget()
        self.view.setRootIsDecorated(False)
        self.view.setUniformRowHeights(True)
        self.view.setAccessibleName(name)
        self.view.setHeaderLabels(list(columns))
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        padding = f"6px {theme.L}px 6px {theme.S}px"  # the sort arrow stands on the right
        self.view.setStyleSheet(f"QTreeView::item, QHeaderView::section {{ padding: {padding}; }}")
        header = self.view.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)  # as given, until a heading is clicked
        self.view.setSortingEnabled(True)
        self.view.itemSelectionChanged.connect(self._selection_changed)
        for index in self._figures:
            self.view.headerItem().setTextAlignment(index, _RIGHT)
        self.detail = Label(role="muted", wrap=True)
        self.detail.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.detail.setMinimumSize(1, 3 * self.fontMetrics().lineSpacing())
        footer = row(self.detail, *buttons)
        footer.setStretch(0, 1)
        self.setLayout(column(self.view, footer))
        theme.follow(self._restyle)

    @property
    def selected(self) -> Any:
        """The selected row's subject, or None."""
        item = self._selected_item()
        return item.row.subject if item else None

    def rows(self) -> list[Row]:
        """In the order shown."""
        return [item.row for item in sorted(self._items.values(), key=self.view.indexOfTopLevelItem)]

    def show_rows(self, rows: dict[Any, Row]) -> None:
        """A row whose key was there before keeps its place and its selection."""
        for key in self._items.keys() - rows.keys():
            self.view.takeTopLevelItem(self.view.indexOfTopLevelItem(self._items.pop(key)))
        for key, each in rows.items():
            self.show_row(key, each)
        self._selection_changed()

    def show_row(self, key: Any, shown: Row) -> None:
        is_new = key not in self._items
        item = self._items.setdefault(key, _Item())
        item.row = shown
        self._paint(item)
        if is_new:
            self.view.addTopLevelItem(item)
        elif item.isSelected():
            self._selection_changed()

    def select(self, key: Any) -> None:
        self.view.setCurrentItem(self._items[key])

    def _selected_item(self) -> _Item | None:
        return next((item for item in self.view.selectedItems() if isinstance(item, _Item)), None)

    def _paint(self, item: _Item) -> None:
        for index, cell in enumerate(item.row.cells):
            item.setText(index, cell.text)
            item.setToolTip(index, tooltip(cell.tip))
            item.setForeground(index, QColor(getattr(theme.colors(), cell.tone)))
        for index in self._figures:
            item.setTextAlignment(index, _RIGHT)

    def _restyle(self) -> None:
        for item in self._items.values():
            self._paint(item)

    def _selection_changed(self) -> None:
        item = self._selected_item()
        self.detail.setText(item.row.detail if item else self._hint)
        self.selection_changed.emit()
