import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QInputMethodEvent
from PySide6.QtWidgets import QToolButton

from outrider.hardware.monitor import GpuSample, Sample
from outrider.ui import theme
from outrider.ui.chat.message_box import MessageBox
from outrider.ui.chat.text_view import TextView
from outrider.ui.chat.usage import readings
from tests.support.window import wait_until

ANSWER = """# Title 😀
Some **bold** and `code`.

1. One
   ```py
   x = "😀"

   ```
2. Two

| a | b |
|---|--:|
| 1 | 2 |

---
```
\tsecond <b>block</b>
```
End."""


@pytest.fixture
def make_view(qtbot):
    def make():
        view = TextView("Answer")
        qtbot.addWidget(view)
        view.resize(500, 10)
        view.show()
        return view

    theme.apply("light")
    return make


def test_streamed_text_looks_like_text_shown_at_once(make_view):
    streamed, whole = make_view(), make_view()
    for end in range(len(ANSWER) + 1):
        streamed.show_text(ANSWER[:end])
    whole.show_text(ANSWER)
    assert streamed.toPlainText() == whole.toPlainText()
    assert streamed.grab().toImage() == whole.grab().toImage()


def test_each_code_block_has_a_copy_button(make_view):
    view = make_view()
    view.show_text(ANSWER)
    copied = []
    for button in view.findChildren(QToolButton):
        button.click()
        copied.append(QGuiApplication.clipboard().text())
    assert copied == ['x = "😀"\n', "\tsecond <b>block</b>"]


def test_tints_follow_the_source_through_markup_and_emoji(make_view):
    view = make_view()
    view.show_text("😀 **draft** copy own", "mmmmdddddmmmccccmmmm")
    colors = theme.colors()
    for word, color in (("draft", colors.draft), ("copy", colors.copy), ("own", colors.main)):
        assert view.document().find(word).charFormat().background().color().name() == color


def test_a_long_text_is_drawn_in_slices(make_view):
    view = make_view()
    view.show_text("A paragraph.\n\n" * 1000 + "End.")
    assert "End." not in view.toPlainText()
    wait_until(lambda: view.is_drawn)
    assert view.toPlainText() == "A paragraph.\n" * 1000 + "End."


def test_enter_sends_unless_shifted_or_composing(qtbot):
    box, sent = MessageBox("Message"), []
    qtbot.addWidget(box)
    box.submitted.connect(lambda: sent.append(box.text()))
    qtbot.keyClicks(box, "a")
    qtbot.keyClick(box, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    QGuiApplication.sendEvent(box, QInputMethodEvent("たなか", []))
    qtbot.keyClick(box, Qt.Key.Key_Return)
    commit = QInputMethodEvent()
    commit.setCommitString("田中")
    QGuiApplication.sendEvent(box, commit)
    qtbot.keyClick(box, Qt.Key.Key_Return)
    assert sent == ["a\n田中"]


def test_usage_shows_what_the_driver_reports():
    gib = 2**30
    cards = (
        GpuSample("NVIDIA GeForce RTX 3090", 18 * gib, 24 * gib, 90),
        GpuSample("Mute", None, None, None),
    )
    assert readings(Sample(cards, 50, 8 * gib, 32 * gib)) == [
        ("RTX 3090", "90% busy", 0.9),
        ("RTX 3090 memory", "18.0 of 24.0 GiB", 0.75),
        ("CPU", "50% busy", 0.5),
        ("RAM", "8.0 of 32.0 GiB", 0.25),
    ]
