"""Using the real window as a person would, for tests and benchmarks."""

import time

from PySide6.QtCore import QEvent, QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from outrider.ui.app import open_window
from outrider.ui.notices import Notice


def wait_until(condition, seconds=60, every_ms=5):
    """Runs a real event loop, which unlike QTest.qWait leaves the interpreter to the other threads."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        pause(every_ms)


def pause(milliseconds):
    loop = QEventLoop()
    timer = QTimer(singleShot=True)
    timer.timeout.connect(loop.quit)
    timer.start(milliseconds)
    loop.exec()


class User:
    def __init__(self, settings=None):
        self.window = open_window(settings)
        self.workspace, self.page = self.window.workspace, self.window.chat
        self.box = self.page.composer.box
        self.closed = False

    @property
    def turns(self):
        return self.window.chats.current.turns

    def view(self, index=-1):
        return self.page.transcript.view_of(self.turns[index])

    def notices(self):
        return [each.text() for each in self.window.findChildren(Notice) if each.isVisible()]

    def press_fix(self, text):
        (notice,) = [
            each
            for each in self.window.findChildren(Notice)
            if each.isVisible() and each.fix_button.text() == text
        ]
        notice.fix_button.click()

    def send(self, text):
        self.box.setPlainText(text)
        QTest.keyClick(self.box, Qt.Key.Key_Return)

    def ask(self, text):
        self.send(text)
        return self.finish()

    def finish(self):
        wait_until(lambda: not self.window.answering.active)
        return self.view() if self.turns else None

    def wait_for_text(self, characters=1):
        answering = self.window.answering
        wait_until(
            lambda: not answering.active or (answering.turn and len(answering.turn.text) >= characters)
        )

    def stop(self):
        assert self.page.composer.send_button.text() == "Stop"
        self.page.composer.send_button.click()

    def close(self):
        if not self.closed:
            self.closed = True
            self.window.close_anyway()
            self.window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
