"""The chat's system prompt, and those that are saved under a name."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QComboBox, QInputDialog, QWidget

from outrider.service.chats import Chats
from outrider.service.preferences import Preferences
from outrider.ui import theme
from outrider.ui.text_edit import TextEdit
from outrider.ui.widgets import STRETCH, IconButton, Label, column, named, open_once, row

_KEY = "system_prompts"


class SystemPrompt(QWidget):
    def __init__(self, chats: Chats, preferences: Preferences) -> None:
        super().__init__()
        self._chats, self._preferences = chats, preferences
        self.box = TextEdit("System prompt", placeholderText="How the model should behave in this chat")
        self.box.textChanged.connect(self._on_change)
        self.names = named("Saved system prompts", QComboBox(placeholderText="Saved prompts"))
        self.names.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.names.textActivated.connect(self._use)
        self.save_button = IconButton("save", "Save this system prompt under a name", self._ask_name)
        self.forget_button = IconButton("delete", "Forget this saved prompt", self._forget)
        title = row(Label("System prompt", "strong"), STRETCH, self.forget_button, self.save_button)
        self.setLayout(column(title, self.names, self.box, spacing=theme.XS))
        chats.opened.connect(self._show_chat)
        self._show_chat()

    def save_as(self, name: str) -> None:
        if name := " ".join(name.split()):
            self._preferences.set_entry(_KEY, name, self.box.toPlainText())
            self._show_names()

    def _saved(self) -> dict[str, str]:
        table = self._preferences.get(_KEY, dict[str, object]())
        return {name: text for name, text in table.items() if isinstance(text, str)}

    def _ask_name(self) -> None:
        dialog = QInputDialog(self)
        dialog.setWindowTitle("Save the system prompt")
        dialog.setLabelText("Name (a saved prompt of that name is replaced):")
        dialog.setTextValue(self.names.currentText())
        dialog.textValueSelected.connect(self.save_as)
        open_once(dialog)

    def _use(self, name: str) -> None:
        self.box.selectAll()  # so that Undo brings back what was typed
        self.box.insertPlainText(self._saved().get(name, ""))

    def _forget(self) -> None:
        """Its text stays in the box, to be saved again."""
        self._preferences.set_entry(_KEY, self.names.currentText(), None)
        self._show_names()

    def _on_change(self) -> None:
        self._chats.set_system(self.box.toPlainText())
        self._show_names()

    def _show_chat(self) -> None:
        with QSignalBlocker(self.box):
            self.box.setPlainText(self._chats.current.system)
        self._show_names()

    def _show_names(self) -> None:
        saved, text = self._saved(), self._chats.current.system
        names = sorted(saved, key=str.casefold)
        self.names.clear()
        self.names.addItems(names)
        self.names.setCurrentIndex(next((at for at, name in enumerate(names) if saved[name] == text), -1))
        self.names.setVisible(bool(names))
        self.save_button.setEnabled(bool(text.strip()))
        self.forget_button.setVisible(self.names.currentIndex() >= 0)
