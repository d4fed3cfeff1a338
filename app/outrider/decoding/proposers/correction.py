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


class Correction:
    def __init__(self, shared_ids: int) -> None:
        self.main: Logits | None = None
        self.is_ready = False  # the draft's row is in as well
        self._gaps, self._earlier = np.zeros((2, shared_ids), np.float32)
        self._is_remembered = True

    def start(self, main: Logits | None) -> None:
        self.main, self.is_ready = main, False

    def compare(self, draft: Logits) -> None:
        """The draft's row at the same place."""
        assert self.main is not None
        size = len(self._gaps)
        with np.errstate(invalid="ignore"):  # both may have masked a token
            np.subtract(self.main[:size], draft[:size], out=self._gaps)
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
        gap, earlier, weight = self._gaps.item, self._earlier.item, WEIGHTS[place]
        lifts = [weight * gap(token) + _EARLIER_WEIGHT * earlier(token) for token in tokens]
        most = max(lifts)
        beliefs = [share * math.exp(lift - most) for share, lift in zip(shares, lifts, strict=True)]
        if not (total := sum(beliefs)) > 0:  # a masked or broken logit
            return ranking
        order = sorted(range(len(tokens)), key=beliefs.__getitem__, reverse=True)
        if shares[order[0]] == max(shares):
            # The favourite is the same, so the draft's own pick stays first, even if it won by luck.
            order.remove(0)
            order.insert(0, 0)
        scale = sum(shares) / total
        return [tokens[each] for each in order], [scale * beliefs[each] for each in order]
