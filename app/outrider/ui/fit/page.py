"""Will these two fit, do they go together, and what would make them fit?"""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QStackedLayout, QWidget

from outrider.errors import InputError
from outrider.fit.advice import Advice
from outrider.fit.fallback import changed
from outrider.fit.figures import meters
from outrider.fit.report import Report
from outrider.fit.wording import loaded_text, where_text
from outrider.models.pairing import GRADES
from outrider.ui import theme
from outrider.ui.fit.advice_panel import AdvicePanel
from outrider.ui.fit.advisor import Advisor
from outrider.ui.fit.card_chooser import CardChooser
from outrider.ui.fit.context_panel import ContextPanel
from outrider.ui.fit.levels import PAIR_LEVELS
from outrider.ui.fit.memory_bar import MemoryBar
from outrider.ui.fit.tables import memory_footnote, memory_rows, speed_rows
from outrider.ui.fit.text_grid import TextGrid
from outrider.ui.widgets import STRETCH, Card, EmptyState, Label, Legend, Notice, column, row, set_role
from outrider.ui.workspace import Workspace

_QUESTION = "Will they fit?"
_EMPTY = (
    "Choose a main model at the top, and perhaps a draft. Only their headers are read; nothing is loaded."
)
_FAINTER = "Fainter parts are cache, compute buffer and overhead."
_OUTLINED = "The outlined part does not fit."
_OWNERS = {"other": "other programs", "main": "main model", "draft": "draft"}


class FitPage(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._advisor = workspace, Advisor.of(workspace)
        self._preview: int | None = None
        self.report: Report | None = None
        self.empty = EmptyState(
            _QUESTION, _EMPTY, ("Find models", partial(workspace.page_requested.emit, "models"))
        )
        self.chooser = CardChooser()
        self.headline, self.reason = Label(role="title"), Label(wrap=True)
        self.memory = MemoryBar()
        self.bar_key = Label(role="small")
        self.warnings = Notice(closable=False)
        self.advice = AdvicePanel()
        self.context = ContextPanel()
        self.sizes, self.speeds = TextGrid(has_heading=True), TextGrid()
        self.footnote = Label(role="small", wrap=True)
        self.pair_verdict, self.pair_reason = Label(), Label(role="muted", wrap=True)
        self._lay_out()
        self._advisor.changed.connect(self._show)
        self.chooser.changed.connect(self._show)
        self.context.previewed.connect(self._preview_context)
        self.context.chosen.connect(self._choose_context)
        self.advice.applied.connect(self._apply)

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _lay_out(self) -> None:
        self.setProperty("role", "page")
        self._advice_card = Card(column(self.advice))
        self._pair_card = Card(
            column(row(Label("Draft", "heading"), self.pair_verdict, STRETCH), self.pair_reason)
        )
        sizes = Card(column(Label("Memory", "heading"), self.sizes, self.footnote))
        speeds = Card(column(Label("Speed", "heading"), self.speeds))
        # Nothing above the slider changes height, so it stays under the pointer while it is dragged.
        left = column(Card(column(self.context)), sizes, STRETCH, spacing=theme.M)
        right = column(
            self.reason, self.warnings, self._advice_card, speeds, self._pair_card, STRETCH, spacing=theme.M
        )
        columns = row(left, right, spacing=theme.M)
        for side in (0, 1):
            columns.setStretch(side, 1)
        legend = row(Legend(_OWNERS), self.bar_key, STRETCH)
        top = row(self.headline, STRETCH, self.chooser)
        box = column(
            top, column(self.memory, legend, spacing=theme.XS), columns, spacing=theme.M, margin=theme.L
        )
        box.setStretch(2, 1)
        content = QWidget()
        content.setLayout(box)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self._scroll.setWidget(content)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.empty)
        self._stack.addWidget(self._scroll)

    def _make_report(self) -> Report | None:
        advisor, cards = self._advisor, self.chooser.cards()
        if not cards and self._preview is None:
            return advisor.report
        machine = advisor.devices.machine
        question = advisor.question((*cards, machine.devices[-1]) if cards and machine else None)
        if question is None:
            return None
        try:
            return advisor.report_on(changed(question, context=self._preview or question.settings.context))
        except InputError:  # the advisor has the same problem to show
            return None

    def _show(self) -> None:
        if not self.isVisible():
            return
        self.report = report = self._make_report()
        if report is None:
            problem = self._advisor.problem
            if problem or self._workspace.choice.main is None:  # otherwise a new report is on its way
                self.empty.title.setText("No estimate for this choice" if problem else _QUESTION)
                self.empty.text.setText(problem or _EMPTY)
                self._stack.setCurrentWidget(self.empty)
            self.advice.setEnabled(False)
            return
        self.advice.setEnabled(True)
        self._stack.setCurrentWidget(self._scroll)
        self._show_memory(report)
        self._show_warnings(report)
        self.advice.show_advice(report.advice)
        self._advice_card.setVisible(bool(report.advice))
        is_automatic = self._workspace.choice.context is None and self._preview is None
        self.context.show_plan(report.question, report.verdict.plan, is_automatic)
        self.speeds.show_rows(speed_rows(report))
        self._pair_card.setVisible(report.pairing is not None)
        if report.pairing:
            self.pair_verdict.setText(GRADES[report.pairing.grade])
            set_role(self.pair_verdict, PAIR_LEVELS[report.pairing.grade])
            self.pair_reason.setText(report.pairing.reason)

    def _show_memory(self, report: Report) -> None:
        as_loaded = self._advisor.loaded_plan() if report is self._advisor.report else None
        plan, loaded = as_loaded or report.verdict.plan, self._workspace.loaded if as_loaded else None
        self.headline.setText(report.verdict.headline)
        self.reason.setText(report.verdict.reason)
        shown = meters(plan)
        self.memory.show_meters(shown)
        overflows = any(meter.filled > meter.capacity for meter in shown)
        self.bar_key.setText(f"{_FAINTER} {_OUTLINED}" if overflows else _FAINTER)
        self.sizes.show_rows(memory_rows(plan, loaded))
        where = f"Loaded: {loaded_text(loaded)}." if loaded else f"Estimated for {where_text(plan)}."
        self.footnote.setText(f"{memory_footnote(plan)}\n{where}")

    def _show_warnings(self, report: Report) -> None:
        notes = self._advisor.notes if not self.chooser.cards() else ()
        if lines := (*notes, *report.warnings):
            self.warnings.show_message(
                "\n".join(f"• {line}" for line in lines) if len(lines) > 1 else lines[0],
                "warning" if report.warnings else "info",
            )
        else:
            self.warnings.hide()

    def _preview_context(self, context: int) -> None:
        self._preview = context
        self._show()

    def _choose_context(self, context: int | None) -> None:
        self._preview = None
        self._workspace.choose(context=context)
        self._show()

    def _apply(self, advice: Advice) -> None:
        if advice.kind == "second-card":
            self.chooser.add_card(advice.question.cards)
        else:
            self._workspace.set_choice(advice.question.settings)
        if advice.kind == "copy-only":
            self._workspace.set_speculation("auto")
