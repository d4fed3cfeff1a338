"""Gives each candidate its chance of being accepted, and forecasts what the draft's next ones are worth."""

from bisect import bisect
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from outrider.decoding.planning.odds import (
    CLUES,
    COPY,
    DOUBTED_COPY,
    DRAFT,
    EXTRA_TEXT,
    RUNNER_UP,
    Clues,
    Odds,
)
from outrider.decoding.planning.prices import Forecast
from outrider.decoding.records import Origin

RANKS = 8  # candidates that a model proposer gives
LIKELY = 0.7  # a copy with better odds needs no draft to find it, at most to confirm it
_CONFIDENCE_EDGES = (0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 0.99)
_SHARE_EDGES = (0.01, 0.025, 0.05, 0.1, 0.18, 0.28)
_BY_CONFIDENCE = [(DRAFT, clue) for clue in CLUES["confidence"]]
_BY_SHARE = [(RUNNER_UP, clue) for clue in CLUES["share"]]
_COPY_EDGES = (0.25, 0.5, 0.8)
# By how sure a copy is that agrees with the draft's guess, from 0 for none, and then by share.
_RUNNERS_UP = [[(*clues, beside) for clues in _BY_SHARE] for beside in CLUES["beside copy"]]
_USUAL_RUNNERS_UP = slice(4, 1, -1)  # the shares of a second, third and fourth choice
_USUAL_SHARES = np.array((0.09, 0.13, 0.13, 0.12, 0.12, 0.12, 0.1, 0.19))  # of guesses, by confidence
_SHARE_MEMORY = 0.95
_USUAL_WEIGHT = 4  # guesses: an answer soon shows whether it is hard for the draft
_NEW_ANSWER = 0.5  # the share of what was learnt that is let go: it may be another kind of text


class Candidate(NamedTuple):
    token: int
    clues: Clues  # its features


candidate_of = partial(tuple.__new__, Candidate)  # from a pair, with no call into Python


@dataclass(slots=True)  # several are made for every guess, in half the time of a named tuple
class Scored:
    token: int
    chance: float
    clues: Clues
    origin: Origin


def ranked(tokens: list[int], shares: list[float]) -> list[Candidate]:
    """A model's guess, then its runners-up, each with its share of the model's belief."""
    clues = [_BY_SHARE[bisect(_SHARE_EDGES, share)] for share in shares]
    clues[0] = _BY_CONFIDENCE[bisect(_CONFIDENCE_EDGES, shares[0])]
    return list(map(candidate_of, zip(tokens, clues, strict=True)))


class Acceptance:
    """Serves one answer. The `odds` outlive it."""

    def __init__(self, odds: Odds) -> None:
        self.odds = odds
        self.draft_skipped = False  # it has read only part of the text
        self._shares, self._seen = _USUAL_SHARES.copy(), 0
        self._forecast: Forecast | None = None
        self._runners_up: list[list[float]] = []  # their chances, worked out with the forecast
        odds.relax(COPY, _NEW_ANSWER)
        self.relax(_NEW_ANSWER)

    def score(self, token: int, clues: Clues, origin: Origin) -> Scored:
        return Scored(token, self.odds.chance(clues), clues, origin)

    def weigh(self, drafted: list[Candidate], copy: Scored | None, least: float = 1.0) -> list[Scored]:
        """The draft's guess, then the copy's if that differs, each judged in the light of the other.

        Then the runners-up that may have a chance of `least`, or be likelier than a guess that won by luck.
        """
        (token, clues), agreement = drafted[0], 0
        copied, level = (copy.token, bisect(_COPY_EDGES, copy.chance)) if copy else (None, 0)
        if copy is None:
            weighed = [self.score(token, clues, Origin.DRAFT)]
        elif copied == token:
            # The copy gets the credit if it would have been trusted alone.
            origin, agreement = Origin.COPY if copy.chance > LIKELY else Origin.DRAFT, level + 1
            weighed = [self.score(token, (*clues, ("copy agrees", level)), origin)]
        elif self.draft_skipped or EXTRA_TEXT in copy.clues:
            weighed = [
                self.score(token, (*clues, ("unread differs", level)), Origin.DRAFT),
                self.score(
                    copy.token,
                    (DOUBTED_COPY, ("unread level", level), ("doubted by", clues[1][1])),
                    Origin.COPY,
                ),
            ]
        else:
            others = [each.token for each in drafted]
            rank = 0 if copied not in others else 1 if copied == others[1] else 2
            doubts = (
                DOUBTED_COPY,
                ("doubted level", level),
                ("doubted by", clues[1][1]),
                ("doubted rank", rank),
            )
            weighed = [
                self.score(token, (*clues, ("copy differs", level)), Origin.DRAFT),
                self.score(copy.token, doubts, Origin.COPY),
            ]
        lowest = bisect(_SHARE_EDGES, least) or 1  # the very lowest is not worth a row on any device
        if not self._forecast:
            self.refresh()
        chances, by_share, origin = self._runners_up[agreement], _RUNNERS_UP[agreement], Origin.DRAFT
        for each in drafted[1:]:
            if (level := each.clues[1][1]) < lowest:
                break
            if each.token != copied:
                weighed.append(Scored(each.token, chances[level], by_share[level], origin))
        return weighed

    def learn(self, weighed: list[Scored], token: int) -> None:
        for each in weighed:
            self.odds.learn(each.clues, each.token == token)
        self._seen += 1
        news = max(1 - _SHARE_MEMORY, 1 / (_USUAL_WEIGHT + self._seen))
        self._shares *= 1 - news
        self._shares[weighed[0].clues[1][1]] += news
        self._forecast = None

    def relax(self, share: float) -> None:
        self.odds.relax(DRAFT, share)
        self.odds.relax(RUNNER_UP, share)
        self._shares += share * (_USUAL_SHARES - self._shares)
        self._forecast = None

    @property
    def forecast(self) -> Forecast:
        return self._forecast or self.refresh()

    def refresh(self) -> Forecast:
        """Work out what follows from the odds, so that the next round need not."""
        chance = self.odds.chance
        self._runners_up = [list(map(chance, each)) for each in _RUNNERS_UP]
        chances, runners_up = list(map(chance, _BY_CONFIDENCE)), self._runners_up[0][_USUAL_RUNNERS_UP]
        self._forecast = Forecast(self._shares.tolist(), chances, runners_up)
        return self._forecast
