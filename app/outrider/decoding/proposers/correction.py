"""Corrects a draft's ranking by how it differed from the main model at the last verified token.

A model's logits are raised for words that it is about to use, and not only for the next one. So where the
main model rated a token higher than the draft did, it is likely to do so again for the next few places.
"""

import math

import numpy as np

from outrider.decoding.model import Logits
from outrider.decoding.sampling import Ranking

WEIGHTS = (0.3, 0.18, 0.13, 0.1)  # of that difference, by place in the chain


class Correction:
    def __init__(self, draft_vocabulary: int) -> None:
        self.main: Logits | None = None
        self.is_ready = False  # the draft's row is in as well
        self._draft: Logits = np.empty(draft_vocabulary, np.float32)

    def start(self, main: Logits | None) -> None:
        self.main, self.is_ready = main, False

    def compare(self, draft: Logits) -> None:
        """The draft's row at the same place. Its next pass overwrites that."""
        self._draft[:], self.is_ready = draft, True

    def applied(self, ranking: Ranking, place: int) -> Ranking:
        tokens, shares = ranking
        if self.main is None or not self.is_ready or len(tokens) == 1 or not 0 <= place < len(WEIGHTS):
            return ranking
        main, draft, weight = self.main.item, self._draft.item, WEIGHTS[place]
        gaps = [main(token) - draft(token) for token in tokens]
        widest = max(gaps)
        beliefs = [share * math.exp(weight * (gap - widest)) for share, gap in zip(shares, gaps, strict=True)]
        if not (total := sum(beliefs)) > 0:  # a masked or broken logit
            return ranking
        order = sorted(range(len(tokens)), key=beliefs.__getitem__, reverse=True)
        if shares[order[0]] == max(shares):
            # The favourite is the same, so the draft's own pick stays first, even if it won by luck.
            order.remove(0)
            order.insert(0, 0)
        scale = sum(shares) / total
        return [tokens[each] for each in order], [scale * beliefs[each] for each in order]
