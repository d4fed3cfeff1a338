"""Follows the proposers that run no model, as far as their copies are likely to hold."""

from collections.abc import Container, Sequence

from outrider.decoding.planning.acceptance import Candidate, Scored
from outrider.decoding.planning.odds import Odds
from outrider.decoding.planning.plan import HOPELESS
from outrider.decoding.proposers.base import Proposer
from outrider.decoding.records import Origin

# Odds multiply along a chain, and so do their errors. The chains that look best are the overrated ones.
_CAUTION = 0.9  # at most: a sure copy has little room to be wrong in

Found = dict[tuple[int, ...], list[Candidate]]  # by the guesses before them


class Copies:
    def __init__(self, copiers: Sequence[Proposer], odds: Odds, end_tokens: Container[int]) -> None:
        self._copiers, self._odds, self._end_tokens = copiers, odds, end_tokens
        self._found: Found = {}

    def follow(self, text: list[int], known: int, survival: float, limit: int) -> list[Scored]:
        """How `text`, whose guesses hold with the chance `survival`, would go on by copies alone."""
        copies: list[Scored] = []
        path = tuple(text[known:])
        while len(path) < limit and survival > HOPELESS:
            if (found := self._found.get(path)) is None:
                found = self._found[path] = []
                for copier in self._copiers:
                    found += copier.propose(text, known)
            best, chance = None, -1.0
            for each in found:
                if (own := self._odds.chance(each.clues)) > chance:
                    best, chance = each, own
            if best is None or best.token in self._end_tokens:
                break
            chance *= _CAUTION if chance < _CAUTION**2 else chance**0.5
            copies.append(Scored(best.token, chance, best.clues, Origin.COPY))
            text.append(best.token)
            path += (best.token,)
            survival *= chance
        del text[len(text) - len(copies) :]
        return copies

    def end_round(self) -> Found:
        """All that was looked up in it, verified or not."""
        found, self._found = self._found, {}
        return found
