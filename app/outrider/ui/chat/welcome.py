"""What an empty chat shows: the starter pair until there is a model, and then what to do next."""

from PySide6.QtWidgets import QStackedWidget

from outrider.ui.notices import EmptyState
from outrider.ui.starter import StarterPanel
from outrider.ui.workspace import QtWorkspace

_HINT = "Guesses pay most on code, and on edits to text that you paste or attach."


class Welcome(QStackedWidget):
    def __init__(self, workspace: QtWorkspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.starter: StarterPanel | None = None
        self.invitation = EmptyState("Ask anything", "")
        self.addWidget(self.invitation)
        workspace.choice_changed.connect(self._refresh)
        workspace.loaded_changed.connect(self._refresh)
        self._refresh()

    def show_starter(self) -> StarterPanel:
        if self.starter is None:
            self.starter = StarterPanel(self._workspace)
            self.addWidget(self.starter)
        self.setCurrentWidget(self.starter)
        return self.starter

    def _refresh(self) -> None:
        workspace = self._workspace
        if workspace.settings is None:
            self.show_starter()
            return
        waiting = "" if workspace.ready or workspace.loading else "The models load when you send a message.\n"
        self.invitation.text.setText(waiting + _HINT)
        self.setCurrentWidget(self.invitation)
