"""Ends an answer at a stop string, without ever letting a part of that string out."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from outrider.prompting.reader import AnswerReader, unfinished
from outrider.records import Round


class StopStrings:
    """Whole rounds wait while their text may be the start of one, so that each piece stays its token's.

    The template's `markers` count anywhere but in a call, and the `asked` ones only in the reply.
    """

    def __init__(self, markers: Iterable[str], asked: Iterable[str], reader: AnswerReader) -> None:
        self.hit: str | None = None
        self._markers, self._asked = list(filter(None, markers)), list(filter(None, asked))
        self.strings = self._markers + self._asked
        self._reader = reader
        self._waiting: deque[Round] = deque()
        self._text = ""  # of the waiting rounds

    def add(self, new: Round) -> list[Round]:
        """The rounds that may now be shown."""
        if not self.strings:
            return [new]
        self._waiting.append(new)
        # Token by token, so that the end does not depend on how many guesses were kept.
        for count, piece in enumerate(new.pieces, 1):
            self._text += piece
            self._reader.feed(piece)
            if (length := self._first_hit()) is not None:
                self._waiting[-1] = replace(
                    new, tokens=new.tokens[:count], pieces=new.pieces[:count], kept=min(new.kept, count)
                )
                return self._cut(length)
        # One that is whole waits too, until the reader knows whose text it is.
        unsettled = max(0, len(self._text) - (self._reader.length - self._reader.settled))
        whole = (self._text.find(each, max(0, unsettled - len(each) + 1)) for each in self._asked)
        safe, ready = min([unfinished(self._text, self.strings), *(at for at in whole if at >= 0)]), []
        while self._waiting and (size := sum(map(len, self._waiting[0].pieces))) <= safe:
            ready.append(self._waiting.popleft())
            self._text, safe = self._text[size:], safe - size
        return ready

    def rest(self) -> list[Round]:
        """When the answer has ended otherwise."""
        self._reader.finish()
        return self._cut(len(self._text) if self.hit or (length := self._first_hit()) is None else length)

    def _first_hit(self) -> int | None:
        text, reader = self._text, self._reader
        found = [(text.find(each), each) for each in self._markers if each in text and not reader.call]
        if asked := [each for each in self._asked if each in text]:
            start = reader.length - len(text)
            for span in reader.spans("reply"):
                first, last = max(0, span.start - start), max(0, span.stop - start)
                if reader.in_reply and span.stop == reader.settled:  # it holds blank space back
                    last = len(text) - len(text[last:].lstrip())
                found += [(at, each) for each in asked if (at := text.find(each, first, last)) >= 0]
        if not found:
            return None
        length, self.hit = min(found)
        return length

    def _cut(self, length: int) -> list[Round]:
        rounds = []
        while self._waiting:
            each, pieces = self._waiting.popleft(), []
            for piece in each.pieces:
                pieces.append(piece[:length])
                length -= len(pieces[-1])
            rounds.append(replace(each, pieces=tuple(pieces)))
        return rounds
