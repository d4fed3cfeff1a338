"""The Models page."""

from PySide6.QtWidgets import QFrame, QStackedWidget

from outrider.ui import theme
from outrider.ui.fit.advisor import Advisor
from outrider.ui.models.downloads import Downloads
from outrider.ui.models.hub_tab import HubTab
from outrider.ui.models.library_tab import LibraryTab
from outrider.ui.models.suggested_tab import SuggestedTab
from outrider.ui.starter import StarterPanel
from outrider.ui.widgets import STRETCH, Segmented, column, row
from outrider.ui.workspace import Workspace

_TITLES = {
    "library": "Library",
    "suggested": "Suggested pairs",
    "hub": "Hugging Face",
    "starter": "Starter pair",
}


class ModelsPage(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        advisor = Advisor.of(workspace)
        self.downloads = Downloads(workspace)
        self.library = LibraryTab(workspace, advisor)
        self.suggested = SuggestedTab(advisor.devices, self.downloads)
        self.hub = HubTab(advisor.devices, self.downloads)
        self.starter = StarterPanel(workspace, offers_others=False)
        self._stack = QStackedWidget()
        for tab in (self.library, self.suggested, self.hub, self.starter):
            self._stack.addWidget(tab)
        self.tabs = Segmented("Part of the Models page", _TITLES)
        self.tabs.chosen.connect(self.show_tab)
        self.setProperty("role", "page")
        box = column(row(self.tabs, STRETCH), self._stack, self.downloads, spacing=theme.M)
        box.setContentsMargins(theme.L, theme.M, theme.L, theme.M)
        box.setStretch(1, 1)
        self.setLayout(box)
        self.library.wants_models.connect(lambda: self.show_tab("starter"))
        self.suggested.browse_requested.connect(self._browse)
        workspace.library_changed.connect(self.hub.refresh)

    def show_tab(self, name: str) -> None:
        self.tabs.set_value(name)
        self._stack.setCurrentIndex(list(_TITLES).index(name))
        if name == "hub":
            self.hub.link.setFocus()

    def _browse(self, link: str) -> None:
        self.show_tab("hub")
        self.hub.link.setText(link)
        self.hub.look_up()
