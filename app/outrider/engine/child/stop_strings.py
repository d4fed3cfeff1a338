"""Ends an answer at a stop string, without ever letting a part of that string out."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from outrider.prompting.reader import unfinished
from outrider.records import Round


class StopStrings:
    """Whole rounds wait while their text may be the start of one, so that each piece stays its token's."""

    def __init__(self, strings: Iterable[str]) -> None:
        self.hit: str | None = None
        self.strings = [each for each in strings if each]
        self._waiting: deque[Round] = deque()
        self._text = ""  # of the waiting rounds

    def add(self, new: Round) -> list[Round]:
        """The rounds that may now be shown."""
        self._waiting.append(new)
        # Token by token, so that the end does not depend on how many guesses were kept.
        for count, piece in enumerate(new.pieces, 1):
            self._text += piece
            if found := [(self._text.find(each), each) for each in self.strings if each in self._text]:
                length, self.hit = min(found)
                self._waiting[-1] = replace(
                    new, tokens=new.tokens[:count], pieces=new.pieces[:count], kept=min(new.kept, count)
                )
                return self._cut(length)
        safe, ready = unfinished(self._text, self.strings), []
        while self._waiting and (size := sum(map(len, self._waiting[0].pieces))) <= safe:
            ready.append(self._waiting.popleft())
            self._text, safe = self._text[size:], safe - size
        return ready

    def rest(self) -> list[Round]:
        """When the answer has ended otherwise."""
        return self._cut(len(self._text))

    def _cut(self, length: int) -> list[Round]:
        rounds = []
        while self._waiting:
            each, pieces = self._waiting.popleft(), []
            for piece in each.pieces:
                pieces.append(piece[:length])
                length -= len(pieces[-1])
            rounds.append(replace(each, pieces=tuple(pieces)))
        return rounds
