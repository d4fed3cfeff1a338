"""A tab whose result is a headline, a chart and a table, which fill in as the work goes on."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from outrider.measure.results.records import Result, Survey, Tuning
from outrider.measure.results.report import report
from outrider.ui import theme
from outrider.ui.compare.tab import Tab
from outrider.ui.widgets import Label, tooltip
from outrider.ui.workspace import QtWorkspace


class TableTab(Tab):
    def __init__(self, workspace: QtWorkspace, start_text: str, table_name: str) -> None:
        super().__init__(workspace, start_text)
        self.headline, self.notes = Label(role="title", wrap=True), Label(role="muted", wrap=True)
        self.table = table = QTableWidget()
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # a name ends in its quantisation
        table.setTabKeyNavigation(False)
        table.setStyleSheet(f"QTableView::item {{ padding: 0 {theme.S}px 0 {theme.XS - 1}px; }}")
        table.setAccessibleName(table_name)
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + theme.M)
        table.horizontalHeader().setHighlightSections(False)
        table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self._news: Result | None = None

    def begin(self) -> None:
        self._news = None
        self.headline.setText("Measuring…")
        self.notes.setText("Results appear here as they come in.")
        self.notes.show()
        self.footer.clear()
        self.table.setRowCount(0)
        self.draw(None)
        self.show_sheet(True)

    def take(self, event: object) -> None:
        if isinstance(event, Survey | Tuning):
            self._news = event

    def refresh(self) -> None:
        if self._news:
            self._fill(self._news, running=True)
            self._news = None

    def show_result(self, result: Result | None) -> None:
        super().show_result(result)
        if result:
            self._fill(result, running=False)

    def draw(self, result: Result | None) -> None:
        """Whatever the tab shows beside the table."""

    def _fill(self, result: Result, *, running: bool) -> None:
        shown, table = report(result), self.table
        if not running:
            self.headline.setText(shown.headline)
            self.notes.setText(" ".join(shown.notes))
            self.notes.setVisible(bool(shown.notes))
        self.footer.setText(shown.circumstances)
        table.setColumnCount(len(shown.header))
        table.setHorizontalHeaderLabels(shown.header)
        table.setRowCount(len(shown.rows))
        for row, cells in enumerate(shown.rows):
            for place, cell in enumerate(cells):
                item = QTableWidgetItem(cell or "–")
                item.setToolTip(tooltip(shown.remarks[row] if shown.remarks else ""))
                table.setItem(row, place, item)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.draw(result)
