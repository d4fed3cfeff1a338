"""Guesses copied from earlier in the conversation or from extra texts."""

from collections.abc import Sequence
from typing import Self

from outrider.decoding.model import Logits
from outrider.decoding.planning.acceptance import Candidate
from outrider.decoding.proposers.base import Proposer, Setup
from outrider.decoding.proposers.copy_clues import CopyClues
from outrider.decoding.proposers.hint import PLACES, Hint
from outrider.decoding.proposers.ngram_index import Cursor, NgramIndex
from outrider.decoding.proposers.spelling import Piece, no_piece

_LEAD_IN = 8


class NgramProposer(Proposer):
    def __init__(self, before: Sequence[int] = (), piece: Piece = no_piece) -> None:
        self._piece = piece
        self._logits: Logits | None = None
        self._hint: Hint | None = None
        self._text, self._start = list(before), len(before)  # the text follows, with its guesses
        self._clues: CopyClues | None = None  # with the prompt's index, which can wait for the first token
        self._cursors: dict[tuple[int, ...], Cursor] = {}  # by the guesses that lead there

    @classmethod
    def create(cls, setup: Setup) -> Self:
        # Each is led in by the prompt's end, so that an answer that starts like it matches at once.
        before = [token for extra in setup.extra_texts for token in (*setup.prompt[-_LEAD_IN:], *extra)]
        return cls(before, setup.piece)

    def hint(self, logits: Logits | None) -> None:
        self._logits, self._hint = logits, None

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        indexed = self._clues.index.length if self._clues else self._start
        self._text[indexed:] = text[indexed - self._start :]
        text, known = self._text, known + self._start
        self._clues = self._clues or CopyClues(NgramIndex(text[:known]), self._start, self._piece)
        index = self._clues.index
        if index.length < known or not self._cursors:
            index.extend(text, known)
            self._cursors = {(): index.cursor}
        cursor, place = self._cursor(index, text, tuple(text[known:])), len(text) - known
        found = self._clues.candidates(cursor, text)
        if self._logits is None or place >= len(PLACES) or not found:
            return found
        hint = self._hint = self._hint or Hint(self._logits, text[known - 1])
        favourites = hint.favourites(index.followers.of(text[-1]).tokens)
        if favourites and favourites[0] not in [each.token for each in found]:
            found.append(self._clues.rival(favourites[0], cursor, text))
        return [Candidate(token, (*clues, *hint.clues(token, place, favourites))) for token, clues in found]

    def _cursor(self, index: NgramIndex, text: list[int], path: tuple[int, ...]) -> Cursor:
        if path not in self._cursors:
            before = self._cursor(index, text, path[:-1])
            self._cursors[path] = index.advance(before, text, index.length + len(path))
        return self._cursors[path]
