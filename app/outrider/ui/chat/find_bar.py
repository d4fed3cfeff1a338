"""Finding text in the open chat."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from outrider.chat.conversation import Turn
from outrider.service.chats import Chats
from outrider.ui import theme
from outrider.ui.chat.transcript import Transcript
from outrider.ui.widgets import IconButton, Label, named, row


class FindBar(QFrame):
    """Starts at the last match, since a chat is read from its end. Folded thinking is left out."""

    closed = Signal()

    def __init__(self, chats: Chats, transcript: Transcript) -> None:
        super().__init__()
        self._chats, self._transcript = chats, transcript
        self._current: tuple[Turn, int] | None = None
        self._seeking = False  # the current match has yet to be scrolled to
        self.box = named("Find in this chat", QLineEdit(placeholderText="Find in this chat"))
        self.box.textChanged.connect(self._begin)
        self.count = Label(role="small")
        self._soon = QTimer(self, singleShot=True, interval=100)
        self._soon.timeout.connect(self._mark)
        earlier = IconButton("up", "Earlier match (Enter)", lambda: self.step(-1))
        later = IconButton("down", "Later match (Shift+Enter)", lambda: self.step(1))
        close = IconButton("close", "Close (Esc)", self.finish)
        self.setProperty("role", "bar")
        self.setLayout(row(self.box, self.count, earlier, later, close, margin=theme.S))
        self.hide()
        transcript.text_changed.connect(self._mark_soon)
        chats.opened.connect(self._hide)

    def start(self) -> None:
        self.show()
        self.box.setFocus()
        self.box.selectAll()
        self._begin()

    def point_at(self, text: str) -> None:
        """Show where the search of all chats found this text, if that is in sight."""
        if any(self._counts(text).values()):
            self.box.setText(text)
            self.start()

    def finish(self) -> None:
        self._hide()
        self.closed.emit()

    def step(self, by: int) -> None:
        if self._current:
            counts = self._counts(self.box.text())
            self._current = _match_at(counts, _number_of(counts, self._current) + by)
        self._seeking = True
        self._mark()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if event.key() == Qt.Key.Key_Escape:
            self.finish()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.step(1 if shift else -1)
        elif event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.step(1 if event.key() == Qt.Key.Key_Down else -1)
        else:
            super().keyPressEvent(event)

    def _hide(self) -> None:
        self.hide()
        self._current = None
        self._mark()

    def _begin(self) -> None:
        self._current, self._seeking = None, True
        self._soon.start()

    def _mark_soon(self) -> None:
        if not self.isHidden() and not self._soon.isActive():
            self._soon.start()

    def _counts(self, query: str) -> dict[Turn, int]:
        """A message that has no view yet is counted in its source."""
        views, word = {view.turn: view for view in self._transcript.views}, query.lower()
        return {
            turn: views[turn].mark(query) if turn in views else _source(turn, word).count(word) * bool(word)
            for turn in self._chats.current.turns
        }

    def _mark(self) -> None:
        query = "" if self.isHidden() else self.box.text()
        counts = self._counts(query)
        if not self._current or self._current[1] >= counts.get(self._current[0], 0):
            known = self._current and self._current[0] in counts
            self._current = _match_at(
                counts, _number_of(counts, self._current) - 1 if known and self._current else -1
            )
        if not self._current:
            self.count.setText("No matches" if query else "")
            return
        self.count.setText(f"{_number_of(counts, self._current) + 1:,} of {sum(counts.values()):,}")
        turn, index = self._current
        if view := self._transcript.view_of(turn):
            view.mark(query, index)
            if self._seeking:
                self._transcript.scroll_to(view, view.match_point(query, index))
                self._seeking = not view.body.is_drawn
        elif self._seeking:
            self._transcript.build_back_to(turn)


def _source(turn: Turn, word: str) -> str:
    text = turn.text.lower()
    return turn.read().reply.lower() if turn.role == "assistant" and word and word in text else text


def _number_of(counts: dict[Turn, int], match: tuple[Turn, int]) -> int:
    turns = list(counts)
    before = turns[: turns.index(match[0])] if match[0] in counts else []
    return sum(counts[turn] for turn in before) + match[1]


def _match_at(counts: dict[Turn, int], number: int) -> tuple[Turn, int] | None:
    """Going round at both ends."""
    number %= sum(counts.values()) or 1
    for turn, count in counts.items():
        if number < count:
            return turn, number
        number -= count
    return None
