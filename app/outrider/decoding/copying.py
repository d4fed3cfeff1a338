"""Follows the proposers that run no model, as far as their copies are likely to hold."""

from collections.abc import Container, Sequence

from outrider.decoding.planning.acceptance import Candidate, Scored
from outrider.decoding.planning.odds import Odds
from outrider.decoding.planning.plan import HOPELESS
from outrider.decoding.proposers.base import Proposer
from outrider.decoding.records import Origin

# Odds multiply along a chain, and so do their errors. The chains that look best are the overrated ones.
_CAUTION = 0.9  # at most: a sure copy has little room to be wrong in


class Copies:
    def __init__(self, copiers: Sequence[Proposer], odds: Odds, end_tokens: Container[int]) -> None:
        self._copiers, self._odds, self._end_tokens = copiers, odds, end_tokens
        self._found: dict[tuple[int, ...], list[Candidate]] = {}  # in this round, by the guesses before them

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

    def end_round(self, text: list[int], new: int) -> list[list[Candidate]]:
        """The candidates that were looked up for each of the `new` tokens, verified or not."""
        tokens = tuple(text[len(text) - new :])
        candidates = [self._found.get(tokens[:place], []) for place in range(new)]
        self._found.clear()
        return candidates
