"""The recent requests, newest first, and the live charts of the selected one."""

import time

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent

from outrider.chat.conversation import Turn
from outrider.chat.figures import kept_text
from outrider.service.serving import Served, Serving
from outrider.ui.chat.pace import Throttle
from outrider.ui.chat.speed_panel import SpeedPanel
from outrider.ui.models.rows import Cell, Row
from outrider.ui.models.table import Table
from outrider.units import measured_rate

_COLUMNS = ("Time", "Request", "Tokens", "tok/s", "Outcome")
_REPAINT_SECONDS = 0.25


class RecentRequests(Table):
    def __init__(self, serving: Serving) -> None:
        hint = "Requests show here as they come. Their text is not kept, and they are not stored as chats."
        super().__init__("Recent requests", _COLUMNS, (), hint, wide=len(_COLUMNS) - 1)
        self.view.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.speed = SpeedPanel()
        self._serving = serving
        self._followed: Served | None = None  # the latest that began to answer
        self._throttle = Throttle(self, self._draw)
        self._throttle.interval = _REPAINT_SECONDS
        serving.changed.connect(self._note_change)
        self.selection_changed.connect(self._draw_charts)

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def _note_change(self, _: Served) -> None:
        if self.isVisible():
            self._throttle.request()

    def _draw(self) -> None:
        newest_first = list(reversed(self._serving.recent))
        self.show_rows({each: _row(each) for each in newest_first})
        latest = next((each for each in newest_first if each.record), None)
        if latest and latest is not self._followed:
            if self.selected in (None, self._followed):  # else the user is looking at an earlier one
                self.select(latest)
            self._followed = latest

    def _draw_charts(self) -> None:
        served, turn = self.selected, self.speed.turn
        if served is None or served.record is None:
            self.speed.show_answer(None, [])
            self.speed.activity.setText("The speed of the selected request shows here.")
        else:
            same = turn is not None and turn.record is served.record
            self.speed.show_answer(turn if same else Turn("assistant", record=served.record), served.steps)


def _row(served: Served) -> Row:
    totals = served.record.totals if served.record else None
    speed = totals.tokens_per_second if totals else None
    outcome = served.outcome or (
        "Answering" if served.steps else "Reading the prompt" if totals else "Waiting"
    )
    cells = (
        Cell(time.strftime("%H:%M:%S", time.localtime(served.time)), served.time, "muted"),
        Cell(served.route[:24], tip=served.route),
        Cell(f"{served.prompt_tokens:,} + {totals.tokens:,}", totals.tokens, tip="Prompt + answer")
        if totals
        else Cell(),
        Cell(measured_rate(speed), speed) if speed else Cell(),
        Cell(outcome, tone="danger" if served.failed else "text"),
    )
    kept = f" {kept_text(totals)}." if totals and totals.guessed else ""
    return Row(served, cells, f"{outcome.removesuffix('.')}.{kept}")
