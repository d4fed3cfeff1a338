"""The copies that an index offers, each with what the text says of its odds."""

from bisect import bisect

from outrider.decoding.planning.odds import CLUES, COPY, EXTRA_TEXT, Clue
from outrider.decoding.proposers.ngram_index import LONGEST, Cursor, NgramIndex, matching
from outrider.decoding.proposers.spelling import Piece, no_piece, spelling_clues

_LENGTH_EDGES = (2, 3, 4, 5, 7, 12, 24, LONGEST)
_SHORT_MATCH = 2  # tokens: it says little unless its last token is seldom followed by another
_HABIT_EDGES = (0.2, 0.4, 0.6, 0.9)
_CLOSE = 12  # tokens
_SHARED_EDGES = (1, 2, 3, 5)  # of those before a match, and before the text's tail
_COMMON_EDGES = (2, 3, 5, 9)  # times that the copied token has occurred
_NO_OTHER, _OTHER_AGREES, _OTHER_DIFFERS = range(3)

_LENGTH, _OWN_LENGTH, _RESUMED = CLUES["match length"], CLUES["own match length"], CLUES["resumed run"]
_PRECEDENT, _HABIT, _LONG_HABIT = CLUES["precedent"], CLUES["habit"], CLUES["long habit"]
_OTHER, _NEAR, _SHARED = CLUES["other copy"], CLUES["near"], CLUES["shared words"]
_JUST_USED, _COMMON, _RIVAL = CLUES["just used"], CLUES["common"], CLUES["rival"]

Copy = tuple[int, list[Clue]]  # a token, and its clues


class CopyClues:
    def __init__(self, index: NgramIndex, extra: int = 0, piece: Piece = no_piece) -> None:
        self.index, self._piece = index, piece
        self._extra = extra  # tokens at the start that are no part of the conversation

    def candidates(self, cursor: Cursor, text: list[int]) -> list[Copy]:
        match, length, track, _, run, _ = cursor
        other, copies = _NO_OTHER, []
        if track == match:
            track = 0
        elif match and track:
            other = _OTHER_AGREES if text[match] == text[track] else _OTHER_DIFFERS
        if match:
            precedent = self._precedent(text, match) if length > 1 else _NO_OTHER
            copies.append(self._matched(text, match, length, [COPY, _OTHER[other], _PRECEDENT[precedent]]))
        if track:
            copies.append(self._candidate(text, track, [COPY, _RESUMED[min(run, 2)], _OTHER[other]]))
        return copies

    def rival(self, token: int, cursor: Cursor, text: list[int]) -> Copy:
        """A `token` that has followed the text's last one somewhere else than at the match."""
        tokens, places = self.index.followers.of(text[-1])
        place = places[-1 - tokens[::-1].index(token)]
        length = matching(text, place, len(text), 1)
        outdone = (cursor.length > _SHORT_MATCH) + (length < cursor.length)
        return self._matched(text, place, length, [COPY, _RIVAL[outdone]])

    def _matched(self, text: list[int], place: int, length: int, clues: list[Clue]) -> Copy:
        index = self.index
        followers, _ = index.followers.of(text[-1])
        times = len(followers)
        habit = 1 + bisect(_HABIT_EDGES, followers.count(text[place]) / times) if times > 1 else 0
        clues += (
            (_OWN_LENGTH if place >= index.answer_start else _LENGTH)[bisect(_LENGTH_EDGES, length)],
            _NEAR[place - length in index.near],
            (_HABIT if length <= _SHORT_MATCH else _LONG_HABIT)[habit],
        )
        if length < _CLOSE:
            before = text[place - _CLOSE if place > _CLOSE else 0 : place - length]
            clues.append(_SHARED[bisect(_SHARED_EDGES, len(set(before).intersection(text[-_CLOSE:-length])))])
        return self._candidate(text, place, clues)

    def _precedent(self, text: list[int], match: int) -> int:
        """Where the same two tokens have gone on in different ways, this is a slot for something new."""
        pair = text[match - 2], text[match - 1]
        first, latest = self.index.first(pair), self.index.latest(pair)
        if first == latest:
            return _NO_OTHER
        return _OTHER_AGREES if text[first] == text[latest] == text[match] else _OTHER_DIFFERS

    def _candidate(self, text: list[int], place: int, clues: list[Clue]) -> Copy:
        token = text[place]
        if place < self._extra:
            clues.append(EXTRA_TEXT)
        clues.append(_COMMON[bisect(_COMMON_EDGES, self.index.followers.count(token))])
        clues.append(_JUST_USED[token in text[-_CLOSE:]])
        clues += spelling_clues(self._piece(text[-1]), self._piece(token))
        return token, clues
