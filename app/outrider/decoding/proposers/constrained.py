"""Under a constraint, a token that it forces is a sure guess, and one that it forbids is none."""

import numpy as np

from outrider.decoding.constraint import Constraint
from outrider.decoding.proposers.base import Candidate, Proposer


class ConstrainedProposer(Proposer):
    def __init__(self, proposer: Proposer, constraint: Constraint) -> None:
        self._proposer, self._constraint = proposer, constraint

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        if (mask := self._constraint.for_guess(text)) is None:
            return self._proposer.propose(text, known)
        if np.count_nonzero(mask) == 1:
            return [Candidate(int(mask.argmax()), ("forced",))]
        return [each for each in self._proposer.propose(text, known) if mask[each.token]]
