"""The size of messages, and of the boxes that they are typed in."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QWidget

from outrider.service.preferences import Preferences
from outrider.ui import theme

_PERCENTS = (70, 80, 90, 100, 110, 125, 150, 175, 200, 250)
_USUAL = 100
_NOTCH = 120  # of a mouse wheel; a touchpad sends smaller steps


class TextSize(QObject):
    """As an event filter, it gives a widget Ctrl+wheel."""

    def __init__(self, page: QWidget, preferences: Preferences) -> None:
        super().__init__(page)
        self._preferences = preferences
        self._turned = 0
        stored = preferences.get("text_percent", _USUAL)
        self.percent = min(_PERCENTS, key=lambda each: abs(each - stored))
        theme.set_text_scale(self.percent / 100)

    def step(self, by: int) -> None:
        self._set(_PERCENTS[min(max(0, _PERCENTS.index(self.percent) + by), len(_PERCENTS) - 1)])

    def reset(self) -> None:
        self._set(_USUAL)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QWheelEvent) and event.modifiers() & Qt.KeyboardModifier.ControlModifier):
            return False
        self._turned += event.angleDelta().y()
        if notches := int(self._turned / _NOTCH):
            self._turned -= notches * _NOTCH
            self.step(notches)
        event.accept()
        return True

    def _set(self, percent: int) -> None:
        self.percent = percent
        self._preferences.set("text_percent", percent)
        theme.set_text_scale(percent / 100)
