"""The main model's text in the tokens of a draft with another tokenizer."""

from typing import NamedTuple

from outrider.decoding.proposers.lexicon import Lexicon
from outrider.decoding.proposers.spelling import Piece

_UNSETTLED = 6  # the last tokens, which later text may still join or part
_AT_ONCE = 64  # of the main model's tokens
_LONGEST_CHARACTER = 4  # bytes


class PromptPair(NamedTuple):
    """One prompt, as each model reads it."""

    main: list[int]
    draft: list[int]
    # SentencePiece models begin an answer with a space that is no part of it.
    main_adds_space: bool = False
    draft_adds_space: bool = False


class DraftTranscript:
    """Serves one answer, and only ever cuts its last few tokens again.

    What does not fit in `room` is dropped from the middle: the start holds the instructions.
    """

    def __init__(self, opening: PromptPair, main_piece: Piece, lexicon: Lexicon, room: int) -> None:
        self._opening, self._main_piece, self._lexicon, self._room = opening, main_piece, lexicon, room
        self._settled, self._unsettled = list(opening.draft), b""
        self._taken = len(opening.main)  # so many of the main model's tokens are in those two
        self._last: tuple[bytes, list[int]] = b"", []

    @property
    def settled(self) -> int:
        """So many of the last result's tokens will stay, until some are dropped."""
        return len(self._settled)

    def tokens(self, text: list[int], known: int) -> list[int]:
        while self._taken < known:
            end = min(self._taken + _AT_ONCE, known)
            self._settle(self._unsettled + self._bytes(text, end))
            self._taken = end
        tail = self._cut(self._unsettled + self._bytes(text, len(text)))[-(self._room // 4) :]
        # All that follows a gap must be read again, so it grows seldom, and alike in every turn of a chat.
        if (excess := len(self._settled) + len(tail) - self._room) > 0:
            start, stride = self._room // 8, self._room // 2
            del self._settled[start : start - (-excess // stride) * stride]
        return self._settled + tail

    def _bytes(self, text: list[int], end: int) -> bytes:
        opening, tokens = self._opening, text[self._taken : end]
        data = b"".join([self._main_piece(token) for token in tokens if token >= 0])  # a picture has no text
        if tokens and self._taken == len(opening.main):
            return b" " * opening.draft_adds_space + data.removeprefix(b" " * opening.main_adds_space)
        return data

    def _cut(self, data: bytes) -> list[int]:
        if data != self._last[0]:
            self._last = data, self._lexicon.cut_before_word(data)
        return self._last[1]

    def _settle(self, data: bytes) -> None:
        tokens, pieces = self._cut(data), self._lexicon.pieces
        most = len(tokens) - _UNSETTLED
        places = range(most, max(most - _LONGEST_CHARACTER, -1), -1)
        count = next((place for place in places if pieces[tokens[place]][0] & 0xC0 != 0x80), max(most, 0))
        self._settled += tokens[:count]
        self._unsettled = self._lexicon.spell(tokens[count:])
        self._last = self._unsettled, tokens[count:]
