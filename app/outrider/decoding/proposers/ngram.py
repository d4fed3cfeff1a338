"""Guesses copied from earlier in the conversation or from extra texts, at a constant cost per token.

Two places are followed. The *match* is what came after the text's tail the last time it occurred.
The *track* is the passage that was being copied at length: it survives a small edit, after which the
match would point at the wrong place.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

from outrider.decoding.model import Logits
from outrider.decoding.planning.acceptance import Candidate
from outrider.decoding.planning.odds import COPY, EXTRA_TEXT, Clue, Clues
from outrider.decoding.proposers.base import Proposer, Setup
from outrider.decoding.proposers.prompt_grams import PromptGrams
from outrider.decoding.proposers.spelling import Piece, no_piece, spelling_clues

_GRAMS = (1, 2, 3, 6)
_LONGEST = 48  # a longer match is no better evidence
_STRONGEST = 24
_LEAD_IN = 8
_LEVELS = (0, 0, 1, 2, 3, 4, 4, 5, 5, 5, 5, 5) + (6,) * 12 + (7,) * 24 + (8,)  # by length, up to _LONGEST
_SHORT_MATCH = 2  # tokens: it says little unless its last token is seldom followed by another
_HABIT_EDGES = (0.2, 0.4, 0.6, 0.9)
_TRACK_FROM = 6  # a match this long becomes the track
_LONGEST_EDIT = 6
_NEAR = 12  # tokens: an answer that has copied a phrase tends to go on with the same passage
_HINTS = ("first hint", "second hint")  # by place in the chain
_HINT_EDGES = (7, 10, 13, 16, 19)  # logits below the main model's last pick
_NO_OTHER, _OTHER_AGREES, _OTHER_DIFFERS = range(3)


class Cursor(NamedTuple):
    match: int = 0  # index of the token that the match predicts; 0 is no match
    length: int = 0
    track: int = 0  # the same for the track
    strength: int = 0  # tokens that followed the track, less a share for each edit
    run: int = 0  # tokens that followed it since the last edit
    edited: int = 0  # tokens in the edit that is under way


class NgramProposer(Proposer):
    def __init__(self, before: Sequence[int] = (), piece: Piece = no_piece) -> None:
        self._piece = piece
        self._hint: Logits | None = None
        self._text, self._start = list(before), len(before)  # the text follows, with its guesses
        self._index: NgramIndex | None = None  # of the prompt too, which can wait for the first token
        self._cursors: dict[tuple[int, ...], Cursor] = {}  # by the guesses that lead there

    @classmethod
    def create(cls, setup: Setup) -> Self:
        # Each is led in by the prompt's end, so that an answer that starts like it matches at once.
        before = [token for extra in setup.extra_texts for token in (*setup.prompt[-_LEAD_IN:], *extra)]
        return cls(before, setup.piece)

    def hint(self, logits: Logits | None) -> None:
        self._hint = logits

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        indexed = self._index.length if self._index else self._start
        self._text[indexed:] = text[indexed - self._start :]
        text, known = self._text, known + self._start
        index = self._index = self._index or NgramIndex(text[:known], self._start, self._piece)
        if index.length < known or not self._cursors:
            index.extend(text, known)
            self._cursors = {(): index.cursor}
        found = index.candidates(self._cursor(index, text, tuple(text[known:])), text)
        if self._hint is None or len(text) - known >= len(_HINTS):
            return found
        # The main model's logits are raised for what it is about to write.
        name, logit = _HINTS[len(text) - known], self._hint.item
        picked = logit(text[known - 1])
        return [
            Candidate(token, (*clues, (name, bisect(_HINT_EDGES, picked - logit(token)))))
            for token, clues in found
        ]

    def _cursor(self, index: "NgramIndex", text: list[int], path: tuple[int, ...]) -> Cursor:
        if path not in self._cursors:
            before = self._cursor(index, text, path[:-1])
            self._cursors[path] = index.advance(before, text, index.length + len(path))
        return self._cursors[path]


class NgramIndex:
    def __init__(self, text: list[int], extra: int = 0, piece: Piece = no_piece) -> None:
        self._piece = piece
        self._near: set[int] = set()  # places soon after one that the answer has copied
        self._extra = extra  # tokens at the start that are no part of the conversation
        # Each n-gram's latest continuation. The text's own tail has none yet, so it cannot match itself.
        self._latest: dict[tuple[int, ...], int] = {}
        self._first: dict[tuple[int, int], int] = {}
        self._counts: dict[tuple[int, ...], int] = defaultdict(int)
        self._in_prompt = cache(PromptGrams(text, _GRAMS).find)  # the dicts hold only what follows it
        self.length = self._answer_start = len(text)
        self.cursor = Cursor(*self._look_up(text, len(text)))

    def advance(self, cursor: Cursor, text: list[int], end: int) -> Cursor:
        """Move `cursor` over the token before `end`, which may be a guess."""
        match, length, track, strength, run, edited = cursor
        token = text[end - 1]
        if match and text[match] == token:
            match, length = match + 1, min(length + 1, _LONGEST)
        else:
            match, length = self._look_up(text, end)

        if track and text[track] == token:
            track, strength, run, edited = track + 1, min(strength + 1, _STRONGEST), run + 1, 0
        elif track:
            # Expect the edit to replace one token, unless this token turns up nearby.
            broke_at = track - 1 if edited else track
            nearby = text[broke_at : min(broke_at + edited + 4, end - 1)]
            strength = strength * 3 // 4
            if token in nearby:
                track, run, edited = broke_at + nearby.index(token) + 1, 1, 0
            else:
                track, run, edited = broke_at + 1, 0, edited + 1
            if edited > _LONGEST_EDIT or strength < 2:
                track = strength = 0
        if length >= _TRACK_FROM and min(length, _STRONGEST) > strength:
            track, strength, run, edited = match, min(length, _STRONGEST), length, 0
        return Cursor(match, length, track, strength, run, edited)

    def extend(self, text: list[int], end: int) -> None:
        for position in range(self.length, end):
            for size in _GRAMS:
                if size <= position:
                    self._latest[tuple(text[position - size : position])] = position
            self._counts[text[position - 1],] += 1
            self._counts[text[position - 1], text[position]] += 1
            self._first.setdefault((text[position - 2], text[position - 1]), position)
            match, length = self.cursor[:2]
            if length >= _SHORT_MATCH and text[match] == text[position]:
                self._near.update(range(match + 1, match + _NEAR))
            self.cursor = self.advance(self.cursor, text, position + 1)
        self.length = end

    def candidates(self, cursor: Cursor, text: list[int]) -> list[Candidate]:
        match, track = cursor.match, cursor.track if cursor.track != cursor.match else 0
        other = _NO_OTHER
        if match and track:
            other = _OTHER_AGREES if text[match] == text[track] else _OTHER_DIFFERS
        copies = []
        if match:
            precedent = self._precedent(text, match) if cursor.length > 1 else _NO_OTHER
            kind = "own match length" if match >= self._answer_start else "match length"
            clues: tuple[Clue, ...] = (
                COPY,
                (kind, _LEVELS[cursor.length]),
                ("other copy", other),
                ("precedent", precedent),
                ("near", match - cursor.length in self._near),
            )
            if cursor.length <= _SHORT_MATCH:
                clues += (("habit", self._habit(text[match - 1], text[match])),)
            copies.append(self._candidate(text, match, clues))
        if track:
            run = "resumed run", min(cursor.run, 2)
            copies.append(self._candidate(text, track, (COPY, run, ("other copy", other))))
        return copies

    def _precedent(self, text: list[int], match: int) -> int:
        """Where the same two tokens have gone on in different ways, this is a slot for something new."""
        pair = text[match - 2], text[match - 1]
        first, latest = self._in_prompt(pair)[0] or self._first.get(pair, 0), self._find(pair)
        if first == latest:
            return _NO_OTHER
        return _OTHER_AGREES if text[first] == text[latest] == text[match] else _OTHER_DIFFERS

    def _habit(self, token: int, follower: int) -> int:
        """How regularly the one has followed the other."""
        times = self._counts.get((token,), 0) + self._in_prompt((token,))[2]
        if times <= 1:
            return 0
        together = self._counts.get((token, follower), 0) + self._in_prompt((token, follower))[2]
        return 1 + bisect(_HABIT_EDGES, together / times)

    def _candidate(self, text: list[int], place: int, clues: Clues) -> Candidate:
        clues = (*clues, *spelling_clues(self._piece(text[-1]), self._piece(text[place])))
        return Candidate(text[place], (*clues, EXTRA_TEXT) if place < self._extra else clues)

    def _find(self, gram: tuple[int, ...]) -> int:
        return self._latest.get(gram) or self._in_prompt(gram)[1]

    def _look_up(self, text: list[int], end: int) -> tuple[int, int]:
        match = length = 0
        for size in _GRAMS:
            if size > end or not (found := self._find(tuple(text[end - size : end]))):
                break  # nor can a longer tail have occurred
            match, length = found, size
        while length < min(_LONGEST, match) and text[match - length - 1] == text[end - length - 1]:
            length += 1
        return match, length
