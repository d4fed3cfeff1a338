"""The chance that a guess is kept, learnt from recent rounds.

A guess comes with a few clues, such as its match length or the draft's confidence. Their weights add
up to its log odds. Each weight has a doubt that sets how fast it moves: the weight of a whole source
stays nimble, to follow the text, while the finer ones settle.
"""

import math
from collections.abc import Sequence

Clue = tuple[str, int]
Clues = Sequence[Clue]

COPY: Clue = ("copy", 0)
DRAFT: Clue = ("draft", 0)

# Where the weights start, by clue and level. docs/architecture.md says how they were fitted.
_PRIORS: dict[str, tuple[float, ...]] = {
    "copy": (0.0,),
    "match length": (-2.0, -1.0, -0.4, 0.2, 0.7, 1.3, 2.0, 2.8),
    "resumed run": (-1.0, 0.3, 1.0, 1.5, 1.8, 2.0, 2.3, 2.8),
    "other copy": (0.0, 0.5, -0.5),
    "draft": (0.0,),
    "confidence": (-1.2, -0.6, -0.1, 0.4, 1.0, 1.6, 2.4, 3.5),
    "copy agrees": (0.3, 0.6, 1.0, 1.5),
    "copy differs": (0.0, -0.4, -1.0, -2.0),
}
_SOURCE_DOUBT, _SOURCE_DRIFT = 0.6, 0.02
_CLUE_DOUBT, _CLUE_DRIFT = 0.25, 0.001


class Odds:
    def __init__(self) -> None:
        self._weights = {
            (name, level): weight for name, weights in _PRIORS.items() for level, weight in enumerate(weights)
        }
        self._doubts = dict.fromkeys(self._weights, _CLUE_DOUBT) | {COPY: _SOURCE_DOUBT, DRAFT: _SOURCE_DOUBT}

    def chance(self, clues: Clues) -> float:
        total = 0.0
        for clue in clues:
            total += self._weights[clue]
        return 1 / (1 + math.exp(-total))

    def learn(self, clues: Clues, kept: bool) -> None:
        """One step of a diagonal Kalman filter for logistic regression."""
        chance, doubts = self.chance(clues), self._doubts
        information = chance * (1 - chance)
        scale = 1 + information * sum([doubts[clue] for clue in clues])
        for clue in clues:
            doubt = doubts[clue]
            self._weights[clue] += doubt * (kept - chance) / scale
            doubt -= doubt * doubt * information / scale
            if clue is COPY or clue is DRAFT:
                doubts[clue] = min(2 * _SOURCE_DOUBT, doubt + _SOURCE_DRIFT)
            else:
                doubts[clue] = min(_CLUE_DOUBT, doubt + _CLUE_DRIFT)

    def relax(self, source: Clue, share: float) -> None:
        """Let go of a share of what is known about a source, because the text has moved on."""
        self._weights[source] += share * (_PRIORS[source[0]][0] - self._weights[source])
        self._doubts[source] += share * (_SOURCE_DOUBT - self._doubts[source])
