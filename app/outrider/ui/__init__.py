"""The window. The only importer of Qt."""

from outrider.ui.loop import LoopPump

_driver = LoopPump()
