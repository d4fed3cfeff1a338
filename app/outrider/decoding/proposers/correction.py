"""Corrects a draft's ranking by how it differed from the main model at the last verified token.

A model's logits are raised for words that it is about to use, and not only for the next one. So where the
main model rated a token higher than the draft did, it is likely to do so again for the next few places,
and a little for the rest of the passage.
"""

import math

import numpy as np

from outrider.decoding.model import Logits
from outrider.decoding.sampling import Ranking

WEIGHTS = (0.25, 0.15, 0.14, 0.07)  # of that difference, by place in the chain
_EARLIER_WEIGHT, _MEMORY = 0.045, 0.75  # of the earlier rounds' differences, which fade with each round
_BROKEN = 500.0  # a lift that no real logits give


class Correction:
    def __init__(self, shared_ids: int) -> None:
        self.main: Logits | None = None
        self.is_ready = False  # the draft's row is in as well
        self._gaps, self._earlier = np.zeros((2, shared_ids), np.float32)
        self._views = self._gaps.data, self._earlier.data  # the quickest way to single numbers
        self._has_main, self._is_remembered = False, True

    def start(self, main: Logits | None) -> None:
        self.main, self.is_ready, self._has_main = main, False, False

    def prepare(self) -> None:
        """The part of `compare` that need not wait for the draft's row."""
        if self.main is not None and not self._has_main:
            self._gaps[:], self._has_main = self.main[: len(self._gaps)], True

    @np.errstate(invalid="ignore")  # both may have masked a token
    def compare(self, draft: Logits) -> None:
        """The draft's row at the same place."""
        self.prepare()
        self._gaps -= draft[: len(self._gaps)]
        self.is_ready, self._is_remembered = True, False

    def remember(self) -> None:
        """For later rounds, once this one's guesses are made."""
        if not self._is_remembered:
            self._earlier *= _MEMORY
            with np.errstate(invalid="ignore"):
                self._earlier += self._gaps
            self._is_remembered = True

    def applied(self, ranking: Ranking, place: int) -> Ranking:
        tokens, shares = ranking
        if not self.is_ready or len(tokens) == 1 or not 0 <= place < len(WEIGHTS):
            return ranking
        (gaps, earlier), weight, total, beliefs = self._views, WEIGHTS[place], 0.0, []
        for token, share in zip(tokens, shares, strict=True):
            lift = weight * gaps[token] + _EARLIER_WEIGHT * earlier[token]
            if not lift < _BROKEN:
                return ranking
            total += (belief := share * math.exp(lift))
            beliefs.append((belief, token, share))
        if not total:  # the main model masks them all
            return ranking
        pick = beliefs[0]
        beliefs.sort(reverse=True)
        if beliefs[0] is not pick and beliefs[0][2] == max(shares):
            # The favourite is the same, so the draft's own pick stays first, even if it won by luck.
            beliefs.remove(pick)
            beliefs.insert(0, pick)
        scale = sum(shares) / total
        tokens, shares = [], []
        for belief, token, _ in beliefs:
            tokens.append(token)
            shares.append(scale * belief)
        return tokens, shares
