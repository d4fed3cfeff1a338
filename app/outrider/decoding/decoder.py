"""Wires loaded models to proposers, a policy and the loop, and keeps what is learnt between answers."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

from outrider.decoding.auto import Auto
from outrider.decoding.calibration import retime_draft
from outrider.decoding.fixed import Fixed
from outrider.decoding.head import HeadState
from outrider.decoding.loop import Policy, speculate
from outrider.decoding.model import Clock, Timed
from outrider.decoding.planning.odds import Odds
from outrider.decoding.planning.schedule import Retries
from outrider.decoding.proposers import PROPOSERS
from outrider.decoding.proposers.base import ModelProposer, Setup
from outrider.decoding.proposers.constrained import constrained
from outrider.decoding.proposers.spelling import Piece, no_piece
from outrider.decoding.records import Activity, Verified
from outrider.decoding.sampling import Sampler
from outrider.settings import Sampling, Speculation

_HOPELESS_DRAFT = 0.7  # of a main step


class Decoder:
    def __init__(self, main: Timed, draft: Timed | None, clock: Clock, head: HeadState | None = None) -> None:
        """A `head` takes the draft's place."""
        self.main, self.draft, self.head, self._clock = main, draft, head, clock
        self.odds = Odds()
        self._retries = Retries()

    def answer(
        self,
        prompt: Sequence[int],
        sampler: Sampler,
        speculation: Speculation,
        end_tokens: Container[int] = (),
        max_tokens: int | None = None,
        on_progress: Callable[[str, float], None] = lambda *_: None,
        isolated: bool = False,
        extra_texts: Sequence[Sequence[int]] = (),
        meanwhile: Callable[[], None] = lambda: None,
        piece: Piece = no_piece,
    ) -> Iterator[Verified]:
        """An `isolated` answer starts from empty caches and scratch odds, and leaves the learnt ones be."""
        for timed in filter(None, (self.main, self.draft) if isolated else ()):
            timed.model.rewind(0)
        if isolated and self.head:
            self.head.reset()
        draft, head = (None, None) if speculation in ("copy", "off") else (self.draft, self.head)
        if draft:
            retime_draft(draft, self._clock)
        length = speculation if isinstance(speculation, int) else None
        setup = Setup(self.main, draft, sampler, self._clock, prompt, extra_texts, head, length, piece)
        proposers = [each for kind in PROPOSERS if speculation != "off" and (each := kind.create(setup))]
        if sampler.constraint:
            proposers = constrained(proposers, sampler.constraint, end_tokens)
        policy = Policy()
        if isinstance(speculation, int):
            model = next(each for each in proposers if isinstance(each, ModelProposer))
            policy = Fixed(model, speculation, partial(on_progress, "The draft is reading the prompt"))
        elif proposers:
            policy = Auto(self.main, proposers, Odds() if isolated else self.odds, self._retries, end_tokens)
        reading = partial(on_progress, "Reading the prompt")
        steps = speculate(
            self.main.model, prompt, sampler, policy, end_tokens, max_tokens, self._clock, reading, meanwhile
        )
        return (_as_foreign(each) if head.is_foreign else each for each in steps) if head else steps

    def read_ahead(self, prompt: Sequence[int]) -> int:
        """Let the draft read a prompt that is likely to come. Returns how many tokens that took."""
        text, read = list(prompt), 0
        if self.draft:
            retime_draft(self.draft, self._clock)
        setup = Setup(self.main, self.draft, Sampler(Sampling(), 0), self._clock, prompt)
        for kind in PROPOSERS:
            if isinstance(draft := kind.create(setup), ModelProposer):
                cost = draft.cost(text)
                if cost.backlog > 1 and cost.first < _HOPELESS_DRAFT * self.main.costs.seconds(1, len(text)):
                    draft.catch_up(text, cost.backlog - 1)
                    read += cost.backlog - 1
        return read


def _as_foreign(step: Verified) -> Verified:
    """It is the round's news unless copies are, and the reason if the head sat out."""
    proposal = step.proposal
    if proposal.activity is not Activity.COPYING:
        proposal = replace(proposal, activity=Activity.FOREIGN_HEAD)
    if proposal.draft_activity not in (Activity.FIXED, Activity.DRAFTING):
        proposal = replace(proposal, draft_activity=Activity.FOREIGN_HEAD)
    return replace(step, proposal=proposal)
