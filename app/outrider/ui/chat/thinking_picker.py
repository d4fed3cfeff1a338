"""Whether the model thinks, and how long: the choices that the chosen model's template has."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox

from outrider.models.gguf.header import read_header
from outrider.models.gguf.location import shard_paths
from outrider.prompting.message import ThinkingChoices
from outrider.service import jobs
from outrider.service.answering import Answering
from outrider.service.workspace import Workspace
from outrider.ui.widgets import set_tooltip

_WORDS = {False: "off", True: "on", "xhigh": "extra high"}


def _choices_of(path: Path) -> ThinkingChoices:
    from outrider.prompting.thinking import thinking_choices  # the window opens without Jinja

    return thinking_choices(read_header(shard_paths(path)[0]).text("tokenizer.chat_template"))


class ThinkingPicker(QComboBox):
    """Hidden where there is nothing to pick. It reads the file, so it need not wait for a load."""

    def __init__(self) -> None:
        super().__init__()
        self._path: Path | None = None
        self._reading = jobs.Job()
        self.setAccessibleName("Thinking")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        set_tooltip(self, "Whether the model reasons before it answers, and for how long")
        self.hide()

    def follow(self, workspace: Workspace, answering: Answering) -> None:
        self._workspace, self._answering = workspace, answering
        self.activated.connect(self._pick)
        answering.template_changed.connect(self._read)
        self._read()

    def show_choices(self, choices: ThinkingChoices) -> None:
        answering = self._answering
        offered = [False] * choices.can_switch + list(choices.levels)
        level = (
            choices.nearest(answering.thinking_level) if choices.levels and answering.thinking_level else None
        )
        thinking = level or choices.usual or True
        offered += [True] * (thinking is True and bool(offered))
        self.clear()
        for each in offered:
            self.addItem(f"Thinking: {_WORDS.get(each, each)}", each)
        if offered:
            self.setCurrentIndex(
                offered.index(thinking if answering.thinks or not choices.can_switch else False)
            )
        self.setVisible(bool(offered))

    def _read(self) -> None:
        main = self._workspace.choice.main
        path = main.path if main and not self._answering.template else None
        if path != self._path:
            self._path = path
            self._reading.abandon()
            self.show_choices(ThinkingChoices())
            if path:  # a file that cannot be read is reported by the model bar
                self._reading = jobs.start(lambda _: _choices_of(path), on_done=self.show_choices)

    def _pick(self, index: int) -> None:
        self._answering.set_thinking(self.itemData(index))
