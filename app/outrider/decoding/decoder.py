"""Wires loaded models to proposers, a policy and the loop, and keeps what is learnt between answers."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.loop import speculate
from outrider.decoding.model import Clock, Model, OnProgress
from outrider.decoding.planner.acceptance import Acceptance
from outrider.decoding.planner.budget import Budget
from outrider.decoding.planner.costs import CostCurve
from outrider.decoding.planner.late import QUICK_STEP, LatePlanner
from outrider.decoding.planner.planner import Planner
from outrider.decoding.policy import Fixed, Policy
from outrider.decoding.proposers.base import Proposer
from outrider.decoding.proposers.constrained import ConstrainedProposer
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.decoding.proposers.spelling import Piece, no_piece
from outrider.decoding.records import Activity, Verified
from outrider.decoding.sampling import Sampler
from outrider.decoding.sequence import TokenSequence
from outrider.settings import Sampling, Speculation


class Decoder:
    def __init__(self, main: Model, costs: CostCurve, draft: TimedDrafter | None, clock: Clock) -> None:
        self.main, self.costs, self.draft, self._clock = main, costs, draft, clock
        self.acceptance, self._budget = Acceptance(), Budget()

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
        deferred: Callable[[], None] = lambda: None,
        piece: Piece = no_piece,
    ) -> Iterator[Verified]:
        """An `isolated` answer starts from empty caches, and learns acceptance apart from all others."""
        if isolated:
            self.main.rewind(0)
            if self.draft:
                self.draft.drafter.clear()
        draft = None if speculation in ("copy", "off") else self.draft
        if draft:
            draft.start(sampler, speculation if isinstance(speculation, int) else None)

        if speculation == "off":
            policy = Policy(Activity.OFF)
        elif isinstance(speculation, int):
            assert draft
            policy = Fixed(draft, speculation, partial(on_progress, "The draft is reading the prompt"))
        else:
            copier: Proposer = NgramProposer(prompt, extra_texts, piece)
            if sampler.constraint:  # a draft's guesses go through the sampler, which masks them
                copier = ConstrainedProposer(copier, sampler.constraint)
            acceptance = Acceptance() if isolated else self.acceptance
            is_quick = self.main.traits.host_idle and self.costs.seconds(1) < QUICK_STEP
            planner = LatePlanner if is_quick else Planner
            policy = planner(self.main, self.costs, copier, draft, acceptance, self._budget)

        drafter, reading = draft.drafter if draft else None, partial(on_progress, "Reading the prompt")
        sequence = TokenSequence(
            self.main, prompt, sampler, end_tokens, max_tokens, drafter, self._clock, reading
        )
        for verified in speculate(sequence, policy, deferred):
            if drafter and drafter.is_foreign:
                verified.proposal.blame_foreign_head()
            yield verified

    def prefill(self, prompt: Sequence[int], speculation: Speculation, on_progress: OnProgress) -> None:
        """Let the main model read the start of a prompt that is likely to come. A head sees its rows."""
        draft, sampler = self.draft, Sampler(Sampling(), 0)
        head = draft.drafter if draft and draft.drafter.taps and speculation not in ("copy", "off") else None
        if draft and head:
            draft.start(sampler, None)

        def before_pass(fraction: float) -> None:
            on_progress(fraction)
            self.main.checkpoint()  # any request cuts this short, and a recurrent state is lost with its pass

        TokenSequence(self.main, prompt, sampler, (), None, head, self._clock, before_pass).read()

    def read_ahead(self, prompt: Sequence[int]) -> int:
        """Let the draft read a prompt that is likely to come. Returns how many tokens that took."""
        draft, text = self.draft, list(prompt)
        # A head needs the main model's rows. A draft that is no faster than it will never be asked.
        if not draft or draft.drafter.taps or draft.costs.seconds(1) >= self.costs.seconds(1):
            return 0
        draft.start(Sampler(Sampling(), 0), None)
        if count := draft.backlog(text) - 1:
            draft.prefill(text, len(text), count)
        return count
