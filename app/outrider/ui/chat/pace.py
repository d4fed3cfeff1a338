"""Repainting no more often than is worth it."""

import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

# However costly a repaint turns out, it gets at most one part in this many of the time.
_SHARE = 10


class Throttle(QObject):
    """Runs `action` at most once an interval, and always once after the last request."""

    def __init__(self, parent: QObject, action: Callable[[], object]) -> None:
        super().__init__(parent)
        self.interval = 0.0  # seconds
        self._action = action
        self._next = 0.0
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._run)

    def request(self) -> None:
        if not self._timer.isActive():
            self._timer.start(max(0, round(1000 * (self._next - time.monotonic()))))

    def _run(self) -> None:
        began = time.monotonic()
        self._action()
        self._next = began + max(self.interval, min(1.0, _SHARE * (time.monotonic() - began)))
