"""Auto. Each round it grows a tree of guesses, likeliest first, and verifies as many as pay for their rows.

Everything is valued in tokens: a guess is worth its survival, and a second costs the going rate.
"""

from collections import deque

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.model import Model
from outrider.decoding.planner.acceptance import Acceptance
from outrider.decoding.planner.budget import Budget
from outrider.decoding.planner.costs import CostCurve
from outrider.decoding.planner.draft_rule import DraftRule
from outrider.decoding.planner.prices import Prices, WidthChoice
from outrider.decoding.planner.tree import GuessNode, GuessTree
from outrider.decoding.policy import Policy
from outrider.decoding.proposers.base import Proposer
from outrider.decoding.records import Activity, Origin, Proposal, Verified
from outrider.decoding.sequence import TokenSequence

_RATE_MEMORY = 0.85  # per round: the going rate is that of the last few
_QUICK_STEP = 0.01  # seconds: planning would add over 1% to a plain step that is quicker


class Planner(Policy):
    def __init__(
        self,
        main: Model,
        costs: CostCurve,
        copier: Proposer,
        draft: TimedDrafter | None,
        acceptance: Acceptance,
        budget: Budget,
    ) -> None:
        super().__init__(Activity.DRAFTING if draft else Activity.NOTHING_TO_COPY)
        self._main, self._costs, self._copier, self._draft = main, costs, copier, draft
        self._acceptance, self._budget, self._widths = acceptance, budget, WidthChoice()
        self._tokens = self._steps = 1.0  # fading sums, whose ratio is the going rate
        self._unlearnt: deque[GuessTree] = deque()
        self._is_late = False
        costs.pause()
        acceptance.start()
        budget.start()

    def propose(self, sequence: TokenSequence) -> Proposal:
        proposal = Proposal() if self._is_late else self._plan(sequence)
        only_copies = len(proposal.tokens) > 1 and Origin.DRAFT not in proposal.origins
        is_copying = only_copies or self.activity is Activity.COPIES_SUFFICE
        proposal.activity = Activity.COPYING if is_copying else self.activity
        if self._draft:
            proposal.draft_activity, proposal.draft_seconds = self.activity, self._draft.take_seconds()
        return proposal

    def update(self, sequence: TokenSequence, previous: Verified) -> None:
        if previous.width:
            self._costs.observe(previous.width, previous.seconds)
            self._budget.record(len(previous.tokens))
            for node, token in self._unlearnt.popleft().along(previous.tokens):
                self._acceptance.update(node.copies, node.drafted, token)
        if self._draft:
            self._draft.update()
        # On a quick card, a run of plain steps is planned while they compute. Once the plan would have been
        # another, the next round is planned in time again.
        if self._is_late:
            self._plan(sequence)
        is_plain = self._widths.width == 1 and self.activity not in (
            Activity.DRAFTING,
            Activity.DRAFT_READING,
        )
        self._is_late = is_plain and self._main.traits.host_idle and self._costs.seconds(1) < _QUICK_STEP

    def _plan(self, sequence: TokenSequence) -> Proposal:
        costs, pending, held = self._costs, sequence.pending, self._widths.width
        speed_up = max(1.0, self._tokens / self._steps)
        prices = Prices(costs, speed_up, pending, sequence.room, self._main.free_rewind)

        tree, guessing = self._grow(sequence, prices)
        survivals = tree.survivals()
        values = prices.values(survivals)
        # The budget has already granted the change of width that the drafter's start needs.
        switch = 0.0 if held == 1 and self.activity is Activity.DRAFTING and guessing else costs.switch
        width = self._widths.choose(values, prices.rate * switch)
        width = pending if self._is_late else self._explored(width, prices, values.tolist())

        steps = (costs.seconds(width) + guessing) / prices.step
        self._tokens = _RATE_MEMORY * self._tokens + 1 + sum(survivals[: width - pending])
        self._steps = _RATE_MEMORY * self._steps + steps
        self._unlearnt.append(tree)
        return tree.proposal(width - pending)

    def _grow(self, sequence: TokenSequence, prices: Prices) -> tuple[GuessTree, float]:
        """Every node gets copies, which are free, and the drafter's guesses where they pay.

        Also returns the seconds that those guesses should have taken.
        """
        text, known, draft, acceptance = sequence.text, len(sequence.text), self._draft, self._acceptance
        tree = GuessTree(sequence.room, sequence.wanted - 1, self._main.traits.branches, sequence.end_tokens)
        switch = 2 * self._costs.switch * (self._widths.width == 1)
        rule = DraftRule(draft, acceptance, prices, tree, switch) if draft else None
        last: GuessNode | None = None
        guessing = 0.0
        try:
            for node in tree.grow():
                text[known:] = node.path
                node.copies = acceptance.score_copies(self._copier.propose(text, known))
                if not (draft and rule):
                    continue
                if not node.path:
                    self.activity = rule.at_root(text, self._budget, sequence.wanted)
                if self._is_late:
                    continue
                if not node.path and self.activity is not Activity.DRAFTING:
                    self._read(draft, rule, text, prices.step)
                elif not node.path or rule.pays_at(node, last, text):
                    guessing += draft.seconds(text, known) if node.path else draft.costs.seconds(1)
                    node.drafted, last = (
                        acceptance.score_drafted(draft.propose(text, known), node.copies),
                        node,
                    )
                    self.activity = Activity.DRAFTING
                    self._budget.ran("draft")
        finally:
            del text[known:]
        return tree, guessing

    def _read(self, draft: TimedDrafter, rule: DraftRule, text: list[int], step: float) -> None:
        """A drafter that does not guess may read a slice of its backlog, or a token to be timed again."""
        price = min(1.0, (draft.costs.seconds(1) + draft.costs.switch) / step)
        if self.activity is Activity.DRAFT_READING:
            count = rule.slice(text)
        elif self._budget.can_explore("draft", price) and draft.backlog(text) > 1:
            self._budget.ran("draft")
            draft.costs.pause()
            count = 1
        else:
            return
        draft.prefill(text, len(text), count)

    def _explored(self, width: int, prices: Prices, values: list[float]) -> int:
        """`width`, unless it is time to run the next wider pass again, or the plain step that prices all."""
        for other in (1 << width.bit_length(), 1):
            if other != width and other <= len(values) and values[other - 1] > -float("inf"):
                # Whatever is believed, a row costs no more than a plain step.
                loss = min(
                    (values[width - 1] - values[other - 1]) / prices.rate / prices.step, abs(other - width)
                )
                price = max(loss, 0.0) + 2 * self._costs.switch / prices.step
                if self._budget.can_explore(other, price):
                    self._budget.ran(other)
                    self._costs.doubt(other)
                    return other
        self._budget.ran(width)
        return width
