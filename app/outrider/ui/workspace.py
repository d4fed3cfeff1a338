"""The service's workspace, with what the pages ask of each other."""

from PySide6.QtCore import QObject, Signal

from outrider.service import workspace
from outrider.settings import Sampling
from outrider.ui.loop import qt_signals


class QtWorkspace(workspace.Workspace, QObject):
    locals().update(qt_signals(workspace.Workspace))
    page_requested = Signal(str)  # "chat", "compare", "fit" or "models"
    compare_requested = Signal(object)  # Prompt; the Compare page is built and shown first
    library_changed = Signal()
    compare_sampling: Sampling | None = None  # goes with the next `compare_requested`
