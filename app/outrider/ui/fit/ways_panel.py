"""The ways to run, fastest first, and their speed against memory with the limit drawn in."""

from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from outrider.fit.advice.figures import whole_need_and_limit
from outrider.fit.advice.ways import Way
from outrider.fit.advice.wording import expected_text, way_outcome_text, way_text
from outrider.fit.estimate.plan import Plan
from outrider.ui import theme
from outrider.ui.charts import Chart, pen
from outrider.ui.fit.advice_panel import AdviceRow
from outrider.ui.widgets import STRETCH, Label, Legend, column, row
from outrider.units import GIB, size_text

_LISTED = 10
_KEY = "Estimates. Fewer bits cost quality. Copies add speed on text that repeats, which is not counted."


class WaysPanel(QWidget):
    applied = Signal(object)  # Way

    def __init__(self) -> None:
        super().__init__()
        self.ways: Sequence[Way] = ()
        self.rows = [AdviceRow(self.applied.emit) for _ in range(_LISTED)]
        self.title, self.key = Label(role="heading", wrap=True), Label(role="small", wrap=True)
        self.setLayout(column(self.title, *self.rows, self.key))

    def show_ways(self, ways: Sequence[Way], current: Plan) -> None:
        self.ways = ways
        self.title.setText(f"Fastest that fits, at {current.context:,} tokens")
        self.key.setText(_KEY if ways else "Nothing fits, not even in fewer bits or partly on the CPU.")
        for index, shown in enumerate(self.rows):
            shown.setVisible(index < len(ways))
        for number, (shown, way) in enumerate(zip(self.rows, ways, strict=False), 1):
            is_current, name = way.plan.settings == current.settings, way_text(way)
            shown.show_change(
                way, name, f"{number}. {name}: {expected_text(way.speeds)}", way_outcome_text(way)
            )
            shown.button.setText("Shown" if is_current else "Try")
            shown.button.setEnabled(not is_current)


class WaysChart(QWidget):
    """Each way has the number that it has in the list."""

    def __init__(self) -> None:
        super().__init__()
        self._ways: Sequence[Way] = ()
        self.chart = Chart("Speed against memory", "memory needed (GiB)", "tok/s (estimate)")
        self.chart.setFixedHeight(190)
        self.points = pg.ScatterPlotItem(size=17)
        self.limit = pg.InfiniteLine(label="", labelOpts={"position": 0.99, "anchors": [(0, 0), (1, 0)]})
        self._numbers = [pg.TextItem(str(index + 1), anchor=(0.5, 0.5)) for index in range(_LISTED)]
        for item in (self.limit, self.points, *self._numbers):
            self.chart.addItem(item)
        self.legend = Legend({"draft": "with a draft", "copy": "copies alone"})
        self._key = Label("Past the line: partly on the CPU", "small")
        key = row(self.legend, STRETCH, self._key)
        self.setLayout(column(Label("Speed against memory", "heading"), self.chart, key, spacing=theme.XS))
        theme.follow(self._draw)

    def show_ways(self, ways: Sequence[Way]) -> None:
        self._ways = ways[:_LISTED]
        self._draw()

    def _draw(self) -> None:
        colors, ways = theme.colors(), self._ways
        self.limit.setPen(pen(colors.danger, 1.5, dashed=True))
        self.limit.label.setColor(colors.danger)
        if not ways:
            return
        needs, limits = zip(*(whole_need_and_limit(way.plan) for way in ways), strict=True)
        across, up = [need / GIB for need in needs], [way.speeds.expected or 0 for way in ways]
        kinds = ["draft" if way.question.draft else "copy" for way in ways]
        for series in self.legend.labels:
            self.legend.show_series(series, series in kinds)
        brushes = [pg.mkBrush(getattr(colors, series)) for series in kinds]
        self.points.setData(across, up, brush=brushes, pen=pen(colors.surface, 1))
        for index, number in enumerate(self._numbers):
            number.setVisible(index < len(ways))
            number.setColor(theme.LIGHT.text)  # both series are light enough for it in either theme
        for number, x, y in zip(self._numbers, across, up, strict=False):
            number.setPos(x, y)
        limit = max(limits)
        self._key.setVisible(max(needs) > limit)
        self.limit.setValue(limit / GIB)
        self.limit.label.setFormat(f"{size_text(limit)} available")
        self.chart.setXRange(0.8 * min(*across, limit / GIB), max(*across, limit / GIB), padding=0.05)
        self.chart.setYRange(0, 1.35 * max(up), padding=0)
