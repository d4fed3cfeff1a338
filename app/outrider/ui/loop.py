"""Has Qt's event loop drive the service's."""

import inspect
import math

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from outrider.service import loop


class LoopPump(QObject):
    _woken = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._loop = loop.current_loop()
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._run)
        self._woken.connect(self._run, Qt.ConnectionType.QueuedConnection)
        self._loop.on_wake = self._woken.emit
        self._woken.emit()

    def _run(self) -> None:
        try:
            self._loop.run_due()
        finally:
            self._timer.start(math.ceil(1000 * self._loop.idle_seconds))


def qt_signals(service: type) -> dict[str, Signal]:
    """For a QObject subclass: Qt's own signals let go of a widget that is deleted."""
    declared = inspect.getmembers(service)
    return {name: Signal(*each.types) for name, each in declared if isinstance(each, loop.Signal)}
