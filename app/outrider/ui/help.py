"""The Help menu's pages of text."""

import re

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from outrider import __version__, paths
from outrider.ui import theme
from outrider.ui.chat.text_view import TextView
from outrider.ui.widgets import STRETCH, Button, column, holding, row, scrolling


class TextDialog(QDialog):
    def __init__(self, parent: QWidget, title: str, markdown: str, height: int) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.text = TextView(title)
        self.text.show_text(markdown)
        page = holding(column(self.text, STRETCH, margin=theme.S))
        self.setLayout(column(scrolling(page), row(STRETCH, Button("Close", self.accept)), margin=theme.L))
        self.resize(680, height)


def when_a_draft_helps(parent: QWidget) -> TextDialog:
    text = paths.resource("when-a-draft-helps.md").read_text(encoding="utf-8")
    return TextDialog(parent, "When a draft helps", unwrap(text), 600)


def about(parent: QWidget) -> TextDialog:
    text = (
        f"# Outrider {__version__}\n\n"
        "A small draft model guesses the next tokens and a big model checks them in one pass, "
        "so the big model's answer comes sooner.\n\n"
        "MIT licence. Built on llama.cpp, Qt for Python and pyqtgraph.\n\n"
        f"Your chats, settings and downloaded models are in `{paths.home()}`."
    )
    return TextDialog(parent, "About Outrider", text, 260)


def unwrap(markdown: str) -> str:
    """Join the lines of each paragraph. In a chat a line break is meant; in a document it is not."""
    return re.sub(r"(?<=[^\n|`])\n *(?=[^\s|#`*-]|\*\S|`[^`])(?!\d+\. )", " ", markdown)
