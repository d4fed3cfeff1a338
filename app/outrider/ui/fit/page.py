"""Will these two fit, do they go together, and what is the fastest way to run them?"""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QScrollArea

from outrider.errors import InputError
from outrider.fit.advice.figures import meters
from outrider.fit.advice.remedies import Advice
from outrider.fit.advice.report import FitReport, make_report, suitable_drafts
from outrider.fit.advice.scratch import WhatIfCase
from outrider.fit.advice.ways import Way, rank_ways
from outrider.fit.advice.wording import expected_text, loaded_text, where_text
from outrider.fit.estimate.fallback import changed
from outrider.models.library import DraftCandidate
from outrider.models.library.pairing import GRADES
from outrider.ui import theme
from outrider.ui.fit.advice_panel import AdvicePanel
from outrider.ui.fit.context_panel import ContextPanel
from outrider.ui.fit.levels import PAIR_LEVELS
from outrider.ui.fit.memory_bar import MemoryBar
from outrider.ui.fit.tables import memory_footnote, memory_rows, speed_rows
from outrider.ui.fit.text_grid import TextGrid
from outrider.ui.fit.ways_panel import WaysChart, WaysPanel
from outrider.ui.fit.what_if import WhatIf
from outrider.ui.notices import EmptyState, Notice
from outrider.ui.widgets import STRETCH, Card, ElidedLabel, Label, Legend, column, holding, row, set_role
from outrider.ui.workspace import QtWorkspace

_FAINTER = "Fainter parts are cache, compute buffer and overhead."
_OUTLINED = "The outlined part does not fit."
_OWNERS = {"other": "other programs", "main": "main model", "draft": "draft"}
_RANKED_KINDS = ("draft-on-cpu", "copy-only", "experts-on-cpu", "partial-offload")  # the ways cover these
_REST_MILLISECONDS = 150


class FitPage(QFrame):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace, self._advisor = workspace, workspace.advisor
        self._preview: int | None = None
        self.report: FitReport | None = None
        self.what_if = WhatIf(workspace, self._advisor)
        self.pad, self.chooser = self.what_if.pad, self.what_if.chooser
        self.empty = EmptyState("No estimate for this choice", "")
        self.headline, self.pace, self.reason = Label(role="title"), Label(role="muted"), Label(wrap=True)
        self.memory = MemoryBar()
        self.bar_key = ElidedLabel(role="small")
        self.warnings = Notice(closable=False)
        self.ways, self.ways_chart, self.advice = WaysPanel(), WaysChart(), AdvicePanel()
        self.context = ContextPanel()
        self.sizes, self.speeds = TextGrid(has_heading=True), TextGrid()
        self.footnote = Label(role="small", wrap=True)
        self.pair_verdict, self.pair_reason = Label(), Label(role="muted", wrap=True)
        self._lay_out()
        self._rest = QTimer(self, interval=_REST_MILLISECONDS, singleShot=True)
        for signal in (self._advisor.changed, self.what_if.changed, self._rest.timeout):
            signal.connect(self._show)
        self.context.previewed.connect(self._preview_context)
        self.context.chosen.connect(self._choose_context)
        self.advice.applied.connect(self._apply)
        self.ways.applied.connect(self._apply)

    def showEvent(self, event: QShowEvent) -> None:
        self._advisor.devices.want_speed()
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.set_trying(False)

    def _lay_out(self) -> None:
        self.setProperty("role", "page")
        self._advice_card, self._chart_card = Card(column(self.advice)), Card(column(self.ways_chart))
        self._pair_card = Card(
            column(row(Label("Draft", "heading"), self.pair_verdict, STRETCH), self.pair_reason)
        )
        self._speed_card = Card(column(Label("Speed", "heading"), self.speeds))
        sizes = Card(column(Label("Memory", "heading"), self.sizes, self.footnote))
        # Nothing above the slider changes height, so it stays under the pointer while it is dragged.
        left = column(Card(column(self.context)), self._chart_card, sizes, STRETCH, spacing=theme.M)
        cards = Card(column(self.ways)), self._advice_card, self._speed_card, self._pair_card
        right = column(self.reason, self.warnings, *cards, STRETCH, spacing=theme.M)
        columns = row(left, right, spacing=theme.M, grow={left: 1, right: 1})
        legend = row(Legend(_OWNERS), self.bar_key, STRETCH)
        top = row(self.headline, self.pace, STRETCH, spacing=theme.M)
        self._answer = holding(column(top, column(self.memory, legend, spacing=theme.XS), columns))
        self.empty.hide()
        below = self._answer, self.empty
        box = column(self.what_if, *below, spacing=0, margin=theme.L, grow=dict.fromkeys(below, 1))
        scroll = QScrollArea(widgetResizable=True)
        scroll.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        scroll.setWidget(holding(box))
        self.setLayout(column(scroll))

    def _follow_choice(self) -> bool:
        """False while the chosen files are still being read."""
        found, settings = self._advisor.inspection, self._workspace.settings
        if settings and not self._advisor.is_inspected:
            return False
        main = None if found.problem else found.main
        self.pad.follow(WhatIfCase(main, found.draft, settings, found.pairing) if main and settings else None)
        return True

    def _make_report(self, *, with_advice: bool) -> FitReport | None:
        """Raises InputError for a choice that has no estimate."""
        advisor, pad = self._advisor, self.pad
        if advisor.problem and (pad.is_real or pad.is_example):
            raise InputError(advisor.problem)
        if pad.is_real and self._preview is None:
            return advisor.report
        if advisor.devices.machine is None:
            return None
        question = pad.question(advisor.devices.machine.devices)
        question = changed(question, context=self._preview or question.settings.context)
        measured = None if pad.imagined else advisor.measured
        return make_report(question, pad.trial.pairing, self._candidates(), measured, with_advice=with_advice)

    def _candidates(self) -> Sequence[DraftCandidate]:
        picked, advisor = self.pad.picked, self._advisor
        return advisor.candidates if picked.main == advisor.inspection.main else picked.candidates

    def _show(self, *, is_moving: bool = False) -> None:
        """While the slider moves, the ranking and the advice wait for it to rest."""
        if not self.isVisible():
            return
        try:
            self.report = report = (
                self._make_report(with_advice=not is_moving) if self._follow_choice() else None
            )
        except InputError as error:
            self.report = report = None
            self.empty.text.setText(str(error))
            self._answer.hide()
            self.empty.show()
        self.what_if.refresh()
        self._workspace.set_trying(not self.pad.is_real or self._preview is not None)
        for panel in (self.advice, self.ways):
            panel.setEnabled(report is not None and not is_moving)
        if report is None:
            return
        self.empty.hide()
        self._answer.show()
        self._show_memory(report)
        self._show_warnings(report)
        self._show_speeds(report)
        is_automatic = self.pad.trial.settings.context is None and self._preview is None
        self.context.show_plan(report.question, report.verdict.plan, is_automatic)
        if not is_moving:
            self._show_ways(report)

    def _show_ways(self, report: FitReport) -> None:
        # For the models as they were picked, so that the list stays while its ways are tried.
        picked, plan = self.pad.picked, report.verdict.plan
        question = replace(report.question, main=picked.main, draft=picked.draft)
        files = [each.info for each in self._advisor.entries if each.info]
        ways = rank_ways(question, plan.context, suitable_drafts(self._candidates()), files)
        self.ways.show_ways(ways, plan)
        can_draw = bool(ways) and all(way.speeds.expected for way in ways)
        self.ways_chart.show_ways(ways if can_draw else ())
        self._chart_card.setVisible(can_draw)
        advice = [each for each in report.advice if each.kind not in _RANKED_KINDS]
        self.advice.show_advice(advice)
        self._advice_card.setVisible(bool(advice))

    def _show_speeds(self, report: FitReport) -> None:
        runs = report.verdict.loads and not report.verdict.mismatched
        self.pace.setText(f"{expected_text(report.speeds)} (estimate)" if runs and report.speeds.main else "")
        self.speeds.show_rows(speed_rows(report))
        self._speed_card.setVisible(runs)
        self._pair_card.setVisible(report.pairing is not None and not report.verdict.mismatched)
        if report.pairing:
            self.pair_verdict.setText(GRADES[report.pairing.grade])
            set_role(self.pair_verdict, PAIR_LEVELS[report.pairing.grade])
            self.pair_reason.setText(report.pairing.reason)

    def _show_memory(self, report: FitReport) -> None:
        as_loaded = self._advisor.loaded_plan() if report is self._advisor.report else None
        plan, loaded = as_loaded or report.verdict.plan, self._workspace.loaded if as_loaded else None
        self.headline.setText(report.verdict.headline)
        pairing = report.pairing if report.verdict.mismatched else None
        self.reason.setText((pairing or report.verdict).reason)
        shown = meters(plan)
        self.memory.show_meters(shown)
        overflows = any(meter.filled > meter.capacity for meter in shown)
        self.bar_key.setText(f"{_FAINTER} {_OUTLINED}" if overflows else _FAINTER)
        self.sizes.show_rows(memory_rows(plan, loaded))
        where = f"Loaded: {loaded_text(loaded)}." if loaded else f"Estimated for {where_text(plan)}."
        self.footnote.setText(f"{memory_footnote(plan)}\n{where}")

    def _show_warnings(self, report: FitReport) -> None:
        notes = () if self.pad.imagined else self._advisor.notes
        lines = (*notes, *report.warnings)
        text = "\n".join(f"• {line}" if len(lines) > 1 else line for line in lines)
        self.warnings.show_message(text, "warning" if report.warnings else "info")

    def _preview_context(self, context: int) -> None:
        self._preview = context
        self._show(is_moving=True)
        self._rest.start()

    def _choose_context(self, context: int | None) -> None:
        self._preview = None
        self._rest.stop()
        self.pad.set_context(context)
        self._show()

    def _apply(self, change: Advice | Way) -> None:
        if isinstance(change, Advice) and change.kind == "second-card":
            self.chooser.add_card(change.question.cards)
        else:
            self.pad.apply(change.question, is_new_pair=isinstance(change, Advice) and change.kind == "swap")
            self._show()
