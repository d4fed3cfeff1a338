"""Whatever stands between the chosen models and a working load, each with a button for the fix."""

from collections.abc import Callable
from functools import partial

from outrider.errors import EngineCrashedError, InputError, OutOfMemoryError, OutriderError, RemoteError
from outrider.fit.advice.verdict import would_swap
from outrider.service.advisor import Advisor
from outrider.ui.notices import Fix, Level, Notice
from outrider.ui.workspace import QtWorkspace

_SWAPS = "These models need more system memory than is available, so the system would swap."
_SPILLED = (
    "The card is full, and the model runs far below its estimate. "
    "The driver has probably moved part of it into system memory."
)


class Troubles(Notice):
    """An event, such as a failed load, stays until something changes, and hides the choice's own problem."""

    def __init__(self, workspace: QtWorkspace, advisor: Advisor, open_settings: Callable[[], object]) -> None:
        super().__init__()
        self._workspace, self._advisor = workspace, advisor
        self._settings_fix: Fix = ("Load settings…", open_settings)
        self._advice_fix: Fix = ("See advice", partial(workspace.page_requested.emit, "fit"))
        self._models_fix: Fix = ("Find a model", partial(workspace.page_requested.emit, "models"))
        self._shows_event = False
        self._standing = ""
        workspace.load_failed.connect(self._failed)
        workspace.engine_lost.connect(self._failed)
        workspace.choice_changed.connect(self.clear)
        workspace.loaded_changed.connect(self._follow_load)
        advisor.changed.connect(self._show_standing)
        advisor.spilled.connect(self._spilled)
        self._show_standing()

    def say(self, text: str, level: Level, fix: Fix | None) -> None:
        self._shows_event = True
        self.show_message(text, level, fix)

    def clear(self) -> None:
        self._shows_event, self._standing = False, ""
        self.hide()
        self._show_standing()

    def _follow_load(self) -> None:
        if self._workspace.loading:
            self.clear()

    def _spilled(self) -> None:
        self.say(_SPILLED, "warning", self._advice_fix)

    def _failed(self, error: OutriderError) -> None:
        fix: Fix | None = ("Try again", self._workspace.load)
        if isinstance(error, OutOfMemoryError):
            fix = self._advice_fix
        elif isinstance(error, EngineCrashedError | RemoteError):
            fix = ("Reload", self._workspace.load)
        elif isinstance(error, InputError):
            problem = self._problem()
            fix = problem[2] if problem else self._models_fix
        self.say(str(error), "danger", fix)

    def _show_standing(self) -> None:
        text, level, fix = self._problem() or ("", "danger", None)
        if text != self._standing and not (self._shows_event and not self.isHidden()):
            self._shows_event, self._standing = False, text
            self.show_message(text, level, fix)

    def _problem(self) -> tuple[str, Level, Fix] | None:
        advisor, workspace = self._advisor, self._workspace
        found, report = advisor.inspection, advisor.report
        drop_draft: Fix = ("Drop the draft", partial(workspace.choose, draft=None))
        if advisor.devices.problem:
            return advisor.devices.problem, "danger", ("Remote devices…", self._settings_fix[1])
        if advisor.problem and not found.problem:
            return advisor.problem, "danger", self._settings_fix
        if advisor.problem:
            draft_is_wrong = found.main is not None or found.paths[0] is None
            return advisor.problem, "danger", drop_draft if draft_is_wrong else self._models_fix
        if report is None:
            return None
        if report.pairing is None or report.pairing.grade not in ("unrelated", "swapped"):
            # Sending a message loads the models too, so this cannot wait for a click on Load.
            return (_SWAPS, "warning", self._advice_fix) if would_swap(report.verdict.plan) else None
        level: Level = "warning" if report.pairing.compatible else "danger"
        for advice in report.advice:
            if advice.kind in ("swap", "other-draft"):
                text = "Swap them" if advice.kind == "swap" else advice.text
                fix = text, partial(workspace.set_choice, advice.question.settings)
                return report.pairing.reason, level, fix
        return report.pairing.reason, level, drop_draft
