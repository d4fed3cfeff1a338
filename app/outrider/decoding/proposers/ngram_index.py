"""Where a text's tail has occurred before, at a constant cost per token.

Two places are followed. The *match* is what came after the text's tail the last time it occurred.
The *track* is the passage that was being copied at length: it survives a small edit, after which the
match would point at the wrong place.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from outrider.decoding.proposers.followers import MOST, Followers
from outrider.decoding.proposers.prompt_grams import PromptGrams

LONGEST = 48  # a longer match is no better evidence
_GRAMS = (2, 3, 6)
_STRONGEST = 24
_TRACK_FROM = 6  # a match this long becomes the track
_LONGEST_EDIT = 6
_NEAR = 12  # tokens: an answer that has copied a phrase tends to go on with the same passage
_PHRASE = 2  # tokens of a match, before its next one counts as copied


class MatchCursor(NamedTuple):
    match: int = 0  # index of the token that the match predicts; 0 is no match
    length: int = 0
    track: int = 0  # the same for the track
    strength: int = 0  # tokens that followed the track, less a share for each edit
    run: int = 0  # tokens that followed it since the last edit
    edited: int = 0  # tokens in the edit that is under way


class NgramIndex:
    """A place is that of the token after an n-gram, and 0 is none."""

    def __init__(self, text: list[int]) -> None:
        self.near: set[int] = set()  # places soon after one that the answer has copied
        tokens = np.array(text, np.int64)
        self.followers = Followers(tokens)
        self._in_prompt = cache(PromptGrams(tokens, _GRAMS).find)  # the dicts hold only what follows it
        # Each n-gram's latest continuation. The text's own tail has none yet, so it cannot match itself.
        self._latest: dict[tuple[int, ...], int] = {}
        self._first: dict[tuple[int, ...], int] = {}
        self.length = self.answer_start = len(text)
        self.cursor = MatchCursor(*self._look_up(text, len(text)))

    def advance(self, cursor: MatchCursor, text: list[int], end: int) -> MatchCursor:
        """Move `cursor` over the token before `end`, which may be a guess."""
        match, length, track, strength, run, edited = cursor
        token = text[end - 1]
        if match and text[match] == token:
            match, length = match + 1, length + (length < LONGEST)
        else:
            match, length = self._look_up(text, end)

        if track and text[track] == token:
            track, strength, run, edited = track + 1, strength + (strength < _STRONGEST), run + 1, 0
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
        return MatchCursor(match, length, track, strength, run, edited)

    def extend(self, text: list[int], end: int) -> None:
        for position in range(self.length, end):
            tail, cursor = tuple(text[max(0, position - _GRAMS[-1]) : position]), self.cursor
            for size in _GRAMS:
                self._latest[tail[-size:]] = position
            self.followers.add(text[position - 1], text[position], position)
            self._first.setdefault(tail[-2:], position)
            if cursor.length >= _PHRASE and text[cursor.match] == text[position]:
                self.near.update(range(cursor.match + 1, cursor.match + _NEAR))
            self.cursor = self.advance(cursor, text, position + 1)
        self.length = end

    def first(self, pair: tuple[int, int]) -> int:
        return self._in_prompt(pair)[0] or self._first.get(pair, 0)

    def latest(self, gram: tuple[int, ...]) -> int:
        return self._latest.get(gram) or self._in_prompt(gram)[1]

    def _look_up(self, text: list[int], end: int) -> tuple[int, int]:
        if not end or not (places := self.followers.of(text[end - 1])[1]):
            return 0, 0
        match, length = places[-1], 1
        # Most pairs are new, and this is the quicker way to tell. The tail's own may be on record.
        seconds, where = self.followers.of(text[end - 2])
        if len(seconds) < MOST and seconds.count(text[end - 1]) == (where[-1:] == [end - 1]):
            return match, length
        for size in _GRAMS:
            if size > end or not (found := self.latest(tuple(text[end - size : end]))):
                break  # nor can a longer tail have occurred
            match, length = found, size
        return match, matching(text, match, end, length)


def matching(text: list[int], place: int, end: int, length: int) -> int:
    """How many tokens before `place` equal those before `end`, given that `length` do."""
    while length < LONGEST and length < place and text[place - length - 1] == text[end - length - 1]:
        length += 1
    return length
