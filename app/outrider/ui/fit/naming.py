"""Names for screen readers, on inputs that have no text of their own."""

from typing import TypeVar

from PySide6.QtWidgets import QAbstractSpinBox, QWidget

Input = TypeVar("Input", bound=QWidget)


def named(name: str, widget: Input) -> Input:
    """A number box also stops reporting half-typed numbers, each of which would be applied."""
    widget.setAccessibleName(name)
    if isinstance(widget, QAbstractSpinBox):
        widget.setKeyboardTracking(False)
    return widget
