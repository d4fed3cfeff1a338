"""Guesses copied from earlier in the conversation or from extra texts."""

from collections.abc import Sequence
from typing import Self

from outrider.decoding.model import Logits
from outrider.decoding.planning.acceptance import Candidate, candidate_of
from outrider.decoding.proposers.base import Proposer, Setup
from outrider.decoding.proposers.copy_clues import CopyClues
from outrider.decoding.proposers.hint import PLACES, Hint
from outrider.decoding.proposers.ngram_index import Cursor, NgramIndex
from outrider.decoding.proposers.spelling import Piece, no_piece

_LEAD_IN = 8


class NgramProposer(Proposer):
    def __init__(
        self, before: Sequence[int] = (), piece: Piece = no_piece, prompt: Sequence[int] = ()
    ) -> None:
        """A `prompt` is indexed while a card reads it. Otherwise that waits for the first token."""
        self._piece = piece
        self._logits: Logits | None = None
        self._hint: Hint | None = None
        self._text, self._start = [*before, *prompt], len(before)  # the text follows, with its guesses
        self._clues: CopyClues | None = None
        self._cursors: dict[tuple[int, ...], Cursor] = {}  # by the guesses that lead there

    @classmethod
    def create(cls, setup: Setup) -> Self:
        # Each is led in by the prompt's end, so that an answer that starts like it matches at once.
        before = [token for extra in setup.extra_texts for token in (*setup.prompt[-_LEAD_IN:], *extra)]
        return cls(before, setup.piece, setup.prompt if setup.main.model.offloaded else ())

    def hint(self, logits: Logits | None) -> None:
        self._logits, self._hint = logits, None

    def meanwhile(self) -> None:
        if not self._clues and len(self._text) > self._start:
            self._clues = self._indexed()

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        start, place = self._start, len(text) - known
        if not (clues := self._clues):
            self._text[start:] = text[:known]
            clues = self._clues = self._indexed()
        index = clues.index
        self._text[index.length :] = text[index.length - start :]
        text, known = self._text, known + start
        if index.length < known or not self._cursors:
            index.extend(text, known)
            self._cursors = {(): index.cursor}
        cursor = self._cursor(index, tuple(text[known:]))
        found = clues.candidates(cursor, text)
        if found and place < len(PLACES) and self._logits is not None:
            hint = self._hint = self._hint or Hint(self._logits, text[known - 1])
            favourites = hint.favourites(index.followers.of(text[-1])[0])
            if favourites and favourites[0] not in (found[0][0], found[-1][0]):
                found.append(clues.rival(favourites[0], cursor, text))
            for token, own in found:
                own += hint.clues(token, place, favourites)
        return list(map(candidate_of, found))

    def _indexed(self) -> CopyClues:
        return CopyClues(NgramIndex(self._text), self._start, self._piece)

    def _cursor(self, index: NgramIndex, path: tuple[int, ...]) -> Cursor:
        if (cursor := self._cursors.get(path)) is None:
            before = self._cursor(index, path[:-1])
            cursor = self._cursors[path] = index.advance(before, self._text, index.length + len(path))
        return cursor
