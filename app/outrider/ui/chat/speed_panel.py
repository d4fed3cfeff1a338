"""The figures and charts of the selected answer."""

import gc
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPaintEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from outrider.chat import figures
from outrider.chat.answer_record import AnswerRecord
from outrider.chat.conversation import Turn
from outrider.markdown import typesetting
from outrider.steps import Step, Totals
from outrider.ui import theme
from outrider.ui.chat.meter import UsageMeter
from outrider.ui.chat.usage import UsagePanel
from outrider.ui.widgets import STRETCH, Label, Legend, column, row, set_role, set_tooltip
from outrider.units import measured_rate

if TYPE_CHECKING:
    from outrider.ui.chat.live_charts import GuessChart, SpeedChart

_CHARTS_AFTER_MS = 50  # the charting library is slow to import, so the window is painted first


class SpeedPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.turn: Turn | None = None
        self.series = figures.Series()
        self.speed_chart: SpeedChart | None = None
        self.guess_chart: GuessChart | None = None
        self.speed = Label(role="figure", tip="Tokens per second, after the prompt was read")
        self.gain = Label(role="small")
        set_tooltip(self.gain, "Estimated from the main model's timed passes. “Compare this” measures it.")
        self.activity = Label(role="small", wrap=True)
        self.activity.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.activity.setFixedHeight(2 * self.fontMetrics().lineSpacing())  # so that the charts hold still
        self.time_meter = UsageMeter("Where the time went")
        self.time_legend = Legend({"draft": "Draft", "main": "Check", "other": "Rest"})
        self.usage = UsagePanel()
        self._speed_legend = Legend({"draft": "With guesses", "main": "No guesses (est.)"})
        guess_legend = Legend({"draft": "Draft", "copy": "Copied", "rejected": "Rejected", "text": "Length"})
        set_tooltip(
            guess_legend, "Guesses kept from the draft, kept from copies, and rejected. Length is their sum."
        )
        self._leaf_legend = Legend({"other": "Runners-up, not kept"})
        set_tooltip(
            self._leaf_legend, "Second choices checked beside the chain. One that is kept counts as kept."
        )
        self._slots = (column(STRETCH), column(STRETCH))
        unit = Label("tok/s", "muted")
        top = column(row(self.speed, unit, STRETCH), self.gain, self.activity, spacing=0)
        speed = column(Label("Speed", "strong"), self._speed_legend, self._slots[0], spacing=2)
        kept = column(
            Label("Guesses kept", "strong"), guess_legend, self._leaf_legend, self._slots[1], spacing=2
        )
        time = column(
            Label("Where the time went", "strong"), self.time_meter, self.time_legend, spacing=theme.XS
        )
        self.setLayout(column(top, speed, kept, time, self.usage, grow={speed: 1, kept: 1}))
        theme.changed.connect(self._draw)
        self.show_answer(None, [])

    def show_answer(self, turn: Turn | None, steps: Sequence[Step]) -> None:
        if turn is not self.turn:
            self.turn, self.series = turn, figures.Series()
        self.series.extend(steps)
        record = self._record
        totals = record.totals if record else Totals()
        speed = totals.tokens_per_second
        self.speed.setText(measured_rate(speed) if speed else "–")
        set_role(self.speed, "figure" if speed else "figure-blank")
        self.gain.setText(figures.gain_text(record) if record else "")
        if not steps:
            self.activity.setText("" if turn else "Send a message to see its speed here.")
        elif record and record.stop:
            self.activity.setText(figures.outcome(totals, steps[-1]))
        else:
            self.activity.setText(figures.status(steps[-1]))
        self._leaf_legend.setVisible(totals.leaves > 0)
        shares = dict(zip(("draft", "main", "other"), figures.time_shares(totals), strict=True))
        self.time_meter.show_shares(shares)
        for (series, share), name in zip(shares.items(), ("Draft", "Check", "Rest"), strict=True):
            self.time_legend.labels[series].setText(f"{name} {share:.0%}" if totals.seconds else name)
        off = record is not None and not totals.guessed and totals.tokens > 1
        self._speed_legend.labels["main"].setText("No guesses" if off else "No guesses (est.)")
        self._draw()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.speed_chart is None:
            QTimer.singleShot(_CHARTS_AFTER_MS, self, self._build_charts)

    @property
    def _record(self) -> AnswerRecord | None:
        return self.turn.record if self.turn else None

    def _build_charts(self) -> None:
        if self.speed_chart is None:
            typesetting.prepare()  # the window is up, and as a rule no answer is streaming yet
            from outrider.ui.chat.live_charts import GuessChart, SpeedChart

            _freeze_imports()
            self.speed_chart, self.guess_chart = SpeedChart(), GuessChart()
            for slot, chart in zip(self._slots, (self.speed_chart, self.guess_chart), strict=True):
                chart.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
                slot.takeAt(0)
                slot.addWidget(chart, 1)
            self._draw()

    def _draw(self) -> None:
        if self.speed_chart and self.guess_chart and self.isVisible():
            record = self._record
            guessing = record is not None and record.totals.guessed > 0
            self.speed_chart.show_series(
                self.series, record.plain_speed if record else None, guessing=guessing
            )
            self.guess_chart.show_series(self.series)


@cache
def _freeze_imports() -> None:
    """Qt and the charts bring so many lasting objects that a full collection would stall an answer."""
    gc.freeze()
