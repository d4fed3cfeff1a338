"""The context slider, and memory against context with the limit drawn in."""

from bisect import bisect_left

import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QSlider, QWidget

from outrider.fit.advice.figures import context_stops, load_and_limit, memory_curves
from outrider.fit.estimate.fallback import changed
from outrider.fit.estimate.plan import Plan, Question
from outrider.ui import theme
from outrider.ui.charts import Chart, pen
from outrider.ui.widgets import STRETCH, ElidedLabel, Label, Legend, column, named, row
from outrider.units import GIB, size_text

_SETTLE_MILLISECONDS = 250


class ContextPanel(QWidget):
    previewed = Signal(int)  # at every move
    chosen = Signal(object)  # once the slider rests; None is automatic

    def __init__(self) -> None:
        super().__init__()
        self._stops = [0]
        self._drawn: Question | None = None
        self._top = 0.0
        self.value = Label(role="strong")
        self.automatic = QCheckBox("The largest that fits")
        self.slider = named("Context", QSlider(Qt.Orientation.Horizontal))
        self.chart = Chart("Memory against context", "context (thousand tokens)", "GiB")
        self.chart.setFixedHeight(150)
        self.alone, self.both = self.chart.plot(antialias=True), self.chart.plot(antialias=True)
        self.marker = pg.ScatterPlotItem(size=11)
        self.limit = pg.InfiniteLine(angle=0)
        self._limit_text = ElidedLabel(role="small")
        self.chart.addItem(self.limit)
        self.chart.addItem(self.marker)
        self._legend = Legend({"main": "main alone", "draft": "with the draft"})
        top = row(Label("Context", "heading"), self.value, STRETCH, self.automatic)
        key = row(self._legend, STRETCH, self._limit_text)
        self.setLayout(column(top, self.slider, self.chart, key, spacing=theme.XS))

        self._settle = QTimer(self, interval=_SETTLE_MILLISECONDS, singleShot=True)
        self._settle.timeout.connect(self._commit)
        self.slider.valueChanged.connect(self._moved)
        self.slider.sliderReleased.connect(self._commit)
        self.automatic.clicked.connect(lambda on: self.chosen.emit(None if on else self._context()))
        theme.follow(self._restyle)

    def show_plan(self, question: Question, plan: Plan, is_automatic: bool) -> None:
        self.value.setText(f"{plan.context:,} tokens")
        self.automatic.setChecked(is_automatic)
        need, limit = load_and_limit(plan)
        self._stops = context_stops(question)
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(len(self._stops) - 1)
            self.slider.setValue(bisect_left(self._stops, plan.context))
        longest = max(self._stops[-1], plan.context)
        if (key := changed(question, context=longest)) != self._drawn:
            self._drawn = key
            self._draw_curves(question, longest, limit)
        self.marker.setData([plan.context / 1000], [need / GIB])
        self.chart.setYRange(0, max(self._top, 1.08 * need / GIB), padding=0)

    def _draw_curves(self, question: Question, longest: int, limit: int) -> None:
        contexts, alone, both = memory_curves(question, longest)
        thousands = [context / 1000 for context in contexts]
        self.alone.setData(thousands, [size / GIB for size in alone])
        self.both.setData(thousands[: len(both)], [size / GIB for size in both])
        self._legend.show_series("draft", bool(both))
        self.limit.setValue(limit / GIB)
        self._limit_text.setText(f"Dashed: {size_text(limit)} available")
        highest = 2 * max(limit, alone[0])  # a model far too large still shows its curves
        self._top = max(1.2 * limit, min(1.05 * max(alone + both), highest)) / GIB
        self.chart.setXRange(0, longest / 1000, padding=0.02)

    def _context(self) -> int:
        return self._stops[self.slider.value()]

    def _moved(self) -> None:
        self.previewed.emit(self._context())
        if not self.slider.isSliderDown():
            self._settle.start()

    def _commit(self) -> None:
        self._settle.stop()
        self.chosen.emit(self._context())

    def _restyle(self) -> None:
        colors = theme.colors()
        self.alone.setPen(pen(colors.main))
        self.both.setPen(pen(colors.draft))
        self.limit.setPen(pen(colors.danger, 1.5, dashed=True))
        self.marker.setBrush(colors.text)
        self.marker.setPen(pen(colors.surface))
