"""Copy as command, for any button that offers it."""

from collections.abc import Callable

from PySide6.QtGui import QGuiApplication

from outrider.engine.measuring import DescribeLoad, LoadFacts
from outrider.errors import InputError, OutriderError
from outrider.measure.server_command import command_for
from outrider.ui.workspace import QtWorkspace


def copy_as_command(
    workspace: QtWorkspace, on_copied: Callable[[str], object], on_failed: Callable[[OutriderError], object]
) -> None:
    """Put the llama-server line for the chosen models on the clipboard. `on_copied` gets what to say."""
    settings = workspace.loaded.settings if workspace.loaded and workspace.ready else workspace.settings
    if settings is None:
        on_failed(InputError("Choose a main model first."))
        return
    speculation, sampling = workspace.speculation, workspace.sampling

    def copy(facts: LoadFacts) -> None:
        command = command_for(facts, speculation, sampling)
        QGuiApplication.clipboard().setText(command.line)
        on_copied(f"Copied the llama-server command. {command.note}".strip())

    workspace.submit(DescribeLoad(settings), on_done=copy, on_failed=on_failed)
