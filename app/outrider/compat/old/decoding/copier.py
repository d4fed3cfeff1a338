from typing import NamedTuple

from outrider.decoding.planning.odds import Clues, Odds
from outrider.decoding.proposers.copy_clues import CopyClues
from outrider.decoding.proposers.ngram_index import Cursor, NgramIndex


class Copy(NamedTuple):
    token: int
    chance: float
    clues: Clues


class Copier(NgramIndex):
    def __init__(self, text: list[int], odds: Odds) -> None:
        super().__init__(text)
        self._odds, self._candidates = odds, CopyClues(self).candidates

    def best(self, cursor: Cursor, text: list[int]) -> Copy | None:
        copies = [
            Copy(token, self._odds.chance(clues), clues) for token, clues in self._candidates(cursor, text)
        ]
        return max(copies, key=lambda copy: copy.chance, default=None)

    def learn(self, text: list[int], new: int) -> None:
        seen = text[: len(text) - new]
        for written in text[len(seen) :]:
            for token, clues in self._candidates(self.cursor, seen):
                self._odds.learn(clues, token == written)
            seen.append(written)
            self.extend(seen, len(seen))
