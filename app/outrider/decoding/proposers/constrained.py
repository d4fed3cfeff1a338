"""Copies under a constraint: a token that it forces is a sure guess, and one that it forbids is none."""

from collections.abc import Container

import numpy as np

from outrider.decoding.constraint import Constraint
from outrider.decoding.model import Logits, Pass
from outrider.decoding.planning.acceptance import Candidate
from outrider.decoding.proposers.base import ModelProposer, Proposer

_FORCED = (("forced", 0),)


class ConstrainedCopies(Proposer):
    def __init__(self, copier: Proposer, constraint: Constraint, end_tokens: Container[int]) -> None:
        self._copier, self._constraint, self._end_tokens = copier, constraint, end_tokens
        self.taps = copier.taps

    def observe(self, seen: Pass) -> None:
        self._copier.observe(seen)

    def hint(self, logits: Logits | None) -> None:
        self._copier.hint(logits)

    def meanwhile(self) -> None:
        self._copier.meanwhile()

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        mask = self._constraint.for_guess(text)
        if mask is None:
            return self._copier.propose(text, known)
        if np.count_nonzero(mask) == 1:
            token = int(mask.argmax())
            return [] if token in self._end_tokens else [Candidate(token, _FORCED)]
        return [each for each in self._copier.propose(text, known) if mask[each.token]]


def constrained(
    proposers: list[Proposer], constraint: Constraint, end_tokens: Container[int]
) -> list[Proposer]:
    """A model's guesses go through the sampler, which masks them."""
    return [
        each if isinstance(each, ModelProposer) else ConstrainedCopies(each, constraint, end_tokens)
        for each in proposers
    ]
