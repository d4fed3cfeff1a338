"""The chance that a guess is kept, learnt from recent rounds.

A guess comes with a few clues, such as its match length or the draft's confidence. Their weights add
up to its log odds. Each weight has a doubt that sets how fast it moves: the weight of a whole source
stays nimble, to follow the text, while the finer ones settle.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

Clue = tuple[str, int]
Clues = Sequence[Clue]

# Where the weights start, by clue and level: the output of tests/benchmarks/fit_odds.py.
PRIORS: dict[str, tuple[float, ...]] = {
    "copy": (0.0,),
    "match length": (-1.3, 0.0, 0.7, 1.0, 1.2, 1.7, 2.1, 2.4, 2.6),
    "own match length": (-1.5, -0.5, 0.0, 0.0, 0.3, 0.9, 1.5, 2.0, 2.5),
    "resumed run": (-1.9, 0.5, 1.3),
    "precedent": (0.6, 0.9, 0.2),
    "habit": (0.6, -0.6, -0.4, -0.2, 0.5, 0.7),
    "long habit": (0.1, -0.4, -0.3, -0.2, 0.1, 0.3),
    "other copy": (-0.2, 2.4, -0.5),
    "near": (-0.2, 0.3),
    "shared words": (-0.4, -0.2, -0.1, 0.1, 0.0),
    "just used": (0.1, -0.1),
    "common": (-0.3, -0.1, 0.1, 0.2, 0.4),
    "rival": (0.1, -0.2, -1.6),
    # By the kinds of the last token and of the copied one, in the order of proposers/spelling.py.
    "after stop": (0.5, 0.4, -1.3, -0.1, -0.8, 0.0, -0.1),
    "after space": (0.0, 0.0, 0.8, 0.0, 0.0, -0.2, -0.5),
    "after digit": (-1.5, -1.3, 0.2, 1.1, 0.7, 0.3, -0.8),
    "after word part": (0.1, 0.1, -0.1, 2.4, 0.8, -0.3, -0.2),
    "after capital": (-1.5, -0.3, -0.1, 2.6, 0.8, -0.3, -0.8),
    "after mark": (0.2, 0.5, 0.2, 0.3, -0.7, -0.5, -0.6),
    "after word": (-0.8, 0.1, 0.2, 0.7, -0.1, -0.3, -0.2),
    "first hint": (0.2, 0.3, 0.2, 0.0, -0.2, -0.2),
    "first rise": (-0.6, -0.5, -0.3, 0.1, 0.5, 0.7, 0.4),
    "first lead": (-0.9, -0.5, -0.2, 0.0, 0.3, 0.5, 0.6),
    "second hint": (-0.1, 0.0, 0.1, 0.1, 0.1, 0.1),
    "second rise": (-0.5, -0.3, -0.1, 0.2, 0.4, 0.5, 0.2),
    "second lead": (-0.4, -0.2, -0.1, 0.1, 0.2, 0.2, 0.2),
    "draft": (0.0,),
    "confidence": (-1.3, -0.6, 0.0, 0.6, 1.3, 2.2, 3.4, 4.9),
    "copy agrees": (0.3, 0.5, 0.6, 0.9),
    "copy differs": (0.0, -0.1, -0.1, -0.2),
    "doubted copy": (0.0,),
    "doubted level": (-2.6, -2.3, -2.0, -1.6),
    "doubted by": (0.0, -0.1, -0.4, -0.6, -1.0, -1.5, -2.1, -2.8),
    "doubted rank": (-1.8, 1.6, 0.1),
    "runner-up": (0.0,),
    "share": (-5.9, -4.9, -3.9, -3.0, -2.2, -1.5, -0.8),
    "beside copy": (0.3, 0.2, -0.2, -0.1, -0.4),
    "forced": (7.0,),  # a token that a constraint leaves no choice about
    # Assumed: a draft that has not read the passage says little against a copy of it.
    "unread level": (-2.8, -1.6, -0.4, 1.6),
    "unread differs": (-0.1, -0.4, -0.9, -2.2),
}
# Each clue by its level. A weight is found sooner by these very objects than by equal ones.
CLUES = {name: [(name, level) for level in range(len(weights))] for name, weights in PRIORS.items()}
COPY, DRAFT, RUNNER_UP = CLUES["copy"][0], CLUES["draft"][0], CLUES["runner-up"][0]
DOUBTED_COPY = CLUES["doubted copy"][0]  # a copy where the draft guessed something else
EXTRA_TEXT: Clue = ("extra text", 0)  # a copy from outside the conversation

_DOUBT, _SOURCE_DRIFT, _CLUE_DRIFT = 0.07, 0.001, 0.0005
_SOURCE_DOUBTS = {DRAFT: 0.2, RUNNER_UP: 0.2}  # drafts differ more than texts do
# A run of surprises in one direction means that the text has changed: the source is then in doubt again.
_SURPRISE_MEMORY, _CHANGE_VARIANCES, _CHANGE_FLOOR, _CHANGED_DOUBT = 0.9, 4.0, 3.0, 1.5


class Odds:
    """The first of a guess's clues is its source."""

    def __init__(self) -> None:
        # A new proposer's clues need no entry in PRIORS: they start at no weight.
        self._weights: dict[Clue, float] = defaultdict(float)
        for name, weights in PRIORS.items():
            self._weights.update(zip(CLUES[name], weights, strict=True))
        self._doubts: dict[Clue, float] = defaultdict(lambda: _DOUBT, _SOURCE_DOUBTS)
        # By source: a fading sum, and its variance by chance.
        self._surprises: dict[Clue, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))

    def chance(self, clues: Clues) -> float:
        total, weights = 0.0, self._weights
        for clue in clues:
            total += weights[clue]
        return 1 / (1 + math.exp(-total))

    def learn(self, clues: Clues, kept: bool) -> None:
        """One step of a diagonal Kalman filter for logistic regression."""
        source, chance, doubts = clues[0], self.chance(clues), self._doubts
        error, information = kept - chance, chance * (1 - chance)
        surprise, variance = self._surprises[source]
        surprise = surprise * _SURPRISE_MEMORY + error
        variance = variance * _SURPRISE_MEMORY**2 + information
        self._surprises[source] = surprise, variance
        if surprise**2 > _CHANGE_VARIANCES * variance + _CHANGE_FLOOR and surprise * error > 0:
            doubts[source] = _CHANGED_DOUBT

        scale = 1 + information * sum([doubts[clue] for clue in clues])
        for clue in clues:
            doubt = doubts[clue]
            self._weights[clue] += doubt * error / scale
            doubt -= doubt * doubt * information / scale
            if clue is source:
                doubts[clue] = min(_CHANGED_DOUBT, doubt + _SOURCE_DRIFT)
            else:
                doubts[clue] = min(_DOUBT, doubt + _CLUE_DRIFT)

    def relax(self, source: Clue, share: float) -> None:
        """Let go of a share of what is known about a source, because the text has moved on."""
        self._weights[source] *= 1 - share
        self._doubts[source] += share * (_SOURCE_DOUBTS.get(source, _DOUBT) - self._doubts[source])
