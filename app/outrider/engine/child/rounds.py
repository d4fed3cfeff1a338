"""Turns the loop's steps into rounds of text, and sends them."""

import codecs
from collections import deque
from collections.abc import Callable

from outrider.decoding.proposers.spelling import Piece
from outrider.decoding.records import Verified
from outrider.engine.child.stop_strings import StopStrings
from outrider.records import Round


class Rounds:
    """All that can wait is left to `send`, which a card gives time for."""

    def __init__(self, piece: Piece, stops: StopStrings, leading_space: bool, emit: Callable[[Round], None]):
        self.sent: list[Round] = []
        self._piece, self._stops, self._leading_space, self._emit = piece, stops, leading_space, emit
        # A character cut short by the end of the answer is left out, not shown as a replacement mark.
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unread: deque[tuple[Verified, float]] = deque()
        self._unsent: deque[Round] = deque()

    def add(self, step: Verified, elapsed: float) -> None:
        self._unread.append((step, elapsed))
        if self._stops.strings:  # a hit spares the next pass
            self._read()

    def send(self) -> None:
        self._read()
        while self._unsent:
            self.sent.append(self._unsent.popleft())
            self._emit(self.sent[-1])

    def finish(self) -> None:
        """Send what was held back as the start of a stop string too."""
        self._read()
        self._unsent += self._stops.rest()
        self.send()

    def _read(self) -> None:
        while self._unread:
            step, elapsed = self._unread.popleft()
            pieces = tuple([self._characters.decode(self._piece(token)) for token in step.tokens])
            if self._leading_space and pieces:
                pieces, self._leading_space = (pieces[0].removeprefix(" "), *pieces[1:]), False
            proposal, tokens, kept = step.proposal, tuple(step.tokens), len(step.accepted)
            times = elapsed, proposal.draft_seconds, step.seconds
            activities = proposal.activity, proposal.draft_activity
            new = Round(tokens, pieces, step.origins, kept, *times, *activities, step.leaves)
            self._unsent += self._stops.add(new)
