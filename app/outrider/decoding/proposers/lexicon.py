"""A vocabulary as bytes, and the places where two vocabularies part a text differently."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate

import numpy as np

from outrider.decoding.model import Logits
from outrider.decoding.noise import Ids

_NOT_UTF_8 = re.compile("([\udc80-\udcff]+)")
_COMMONEST, _LIKELIEST = 48, 8  # of the tokens that begin alike
_LIKELY = 0.15  # odds
_REMEMBERED = 1 << 15
_LETTER = b"a"


class Lexicon:
    """A control token has no piece here, so no text is ever cut into one."""

    def __init__(self, pieces: list[bytes], tokenize: Callable[[str], list[int]]) -> None:
        self.pieces, self._tokenize = pieces, tokenize
        # SentencePiece has some bytes twice. The later token is the one that it writes.
        self.ids = {piece: token for token, piece in enumerate(pieces) if piece}
        self._longest = max(map(len, pieces))
        self.first = lru_cache(_REMEMBERED)(self._first)

    def spell(self, tokens: list[int]) -> bytes:
        return b"".join([self.pieces[token] for token in tokens])

    def cut(self, text: bytes) -> list[int]:
        """Any bytes, from the middle of a text. One that the vocabulary cannot write is left out."""
        tokens: list[int] = []
        for index, part in enumerate(_NOT_UTF_8.split(text.decode(errors="surrogateescape"))):
            data = part.encode(errors="surrogateescape")
            own = [] if index % 2 or not part else self._tokenize(part)
            is_exact = self.spell(own) == data and all(self.pieces[token] for token in own)
            tokens += own if is_exact else self._longest_first(data)
        return tokens

    def cut_before_word(self, text: bytes) -> list[int]:
        """Many tokenizers part a run of line ends in one way before a word, and in another at the end."""
        if text.endswith(b"\n") and self.spell((tokens := self.cut(text + _LETTER))[-1:]) == _LETTER:
            return tokens[:-1]
        return self.cut(text)

    def longest(self, text: bytes) -> int | None:
        """The longest token that the text begins with."""
        for size in range(min(len(text), self._longest), 0, -1):
            if (token := self.ids.get(text[:size])) is not None:
                return token
        return None

    def _first(self, text: bytes) -> int | None:
        return self.ids[text] if text in self.ids else next(iter(self.cut(text)), None)

    def _longest_first(self, text: bytes) -> list[int]:
        tokens, at = [], 0
        while at < len(text):
            if (token := self.longest(text[at : at + self._longest])) is None:
                at += 1
            else:
                tokens.append(token)
                at += len(self.pieces[token])
        return tokens


class Straddlers:
    """The tokens of one vocabulary that lie across a boundary of the other's."""

    def __init__(self, own: Lexicon, other: Lexicon) -> None:
        self._own, self._other = own, other
        self._pieces = sorted([each for each in own.ids if each not in other.ids or each.endswith(b"\n")])
        self._ids = np.array([own.ids[piece] for piece in self._pieces], np.intp)
        self._boundaries = lru_cache(_REMEMBERED)(self._boundaries_in)
        self.is_likely = lru_cache(_REMEMBERED)(self._is_likely)

    def beginning(self, stem: bytes) -> Ids:
        return self._ids[bisect_left(self._pieces, stem + b"\0") : bisect_left(self._pieces, stem + b"\xff")]

    def above(self, stem: bytes, logits: Logits, least: float) -> list[int]:
        """The likeliest that begin with `stem`, where the other vocabulary would end a token."""
        ids = self.beginning(stem)
        ids = ids[logits[ids] > least]
        return list(self._across(stem, ids[np.argsort(-logits[ids])[:_LIKELIEST]].tolist()))

    def _is_likely(self, stem: bytes) -> bool:
        """That such a token is meant where the other vocabulary writes `stem`, as 123 may be for 1."""
        is_whole = stem in self._own.ids and not _NOT_UTF_8.search(stem.decode(errors="surrogateescape"))
        needed = _LIKELY * _frequency(self._own.ids[stem]) if is_whole else 0.0
        commonest = np.sort(self.beginning(stem))[:_COMMONEST].tolist()
        return sum(map(_frequency, commonest)) > needed and any(  # the first test spares most cuts
            total > needed for total in accumulate(map(_frequency, self._across(stem, commonest)))
        )

    def _across(self, stem: bytes, ids: list[int]) -> Iterator[int]:
        return (token for token in ids if len(stem) in self._boundaries(token))

    def _boundaries_in(self, token: int) -> list[int]:
        parts = self._other.cut_before_word(self._own.pieces[token])
        return list(accumulate([len(self._other.pieces[part]) for part in parts]))


def _frequency(token: int) -> float:
    """Tokenizers number their tokens roughly by how common they are, after the single bytes."""
    return math.pow(token + 256, -1.5)
