"""When the drafter's next guess is worth its time."""

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.planner.acceptance import Acceptance
from outrider.decoding.planner.budget import Budget
from outrider.decoding.planner.prices import Prices
from outrider.decoding.planner.tree import GuessNode, GuessTree
from outrider.decoding.records import Activity

_LONGEST_READ = 0.35  # seconds of the draft's prefill between two rounds, so that the text keeps coming


class DraftRule:
    """Serves one round. `switch` is the seconds that the main model needs to leave plain steps and return."""

    def __init__(
        self, draft: TimedDrafter, acceptance: Acceptance, prices: Prices, tree: GuessTree, switch: float
    ) -> None:
        self._draft, self._acceptance, self._prices, self._tree = draft, acceptance, prices, tree
        self._step, self._switch = draft.costs.seconds(1), switch
        self._further = 0.0 if draft.drafter.is_block else self._step
        self._depth = min(tree.depth, draft.drafter.depth)

    def at_root(self, text: list[int], budget: Budget, wanted: int) -> Activity:
        """It guesses, reads, or rests for a reason. Its start is an investment, which later rounds repay."""
        prices = self._prices
        if (gain := self._gain(self._tree.nodes[()]) - prices.rate * self._step) <= 0:
            return self._why_not()
        reading = self._draft.seconds(text, len(text)) - self._step
        if not budget.can_invest((reading + self._switch) / prices.step, gain / (1 + gain), wanted):
            return Activity.DRAFT_READ_TOO_COSTLY if reading > self._switch else Activity.CHECK_TOO_COSTLY
        self._switch = 0.0
        return Activity.DRAFT_READING if self.slice(text) else Activity.DRAFTING

    def slice(self, text: list[int]) -> int:
        """The tokens to read in this round, if its backlog is too long to read at once."""
        backlog, costs = self._draft.backlog(text), self._draft.costs
        share = max(_LONGEST_READ, 2 * self._step) / costs.seconds(backlog)
        return max(1, int(backlog * share)) if share < 1 else 0

    def pays_at(self, node: GuessNode, last: GuessNode | None, text: list[int]) -> bool:
        """Beyond the root, it must pay at once. It goes on only from the `last` node that it was asked at."""
        depth = len(node.path)
        if depth >= self._depth or (last and node.path[: len(last.path)] != last.path):
            return False
        rate = self._prices.rate
        return (gain := self._gain(node)) > rate * self._further and gain > rate * (
            self._draft.seconds(text, len(text) - depth) + self._switch
        )

    def _gain(self, node: GuessNode) -> float:
        copy = node.copies[0].chance if node.copies else 0.0
        first, second = self._acceptance.forecast()
        second *= self._tree.can_branch
        depth = self._depth - len(node.path)
        return self._prices.draft_gain(
            len(self._tree), node.survival, copy, first, second, self._further, depth
        )

    def _why_not(self) -> Activity:
        copies, (first, _) = self._tree.nodes[()].copies, self._acceptance.forecast()
        if copies and copies[0].chance > max(first, 1 / 2):
            return Activity.COPIES_SUFFICE
        row = self._prices.row
        if self._acceptance.first < 1 / 2 and self._step + row < self._prices.step:
            return Activity.TOO_FEW_KEPT
        return Activity.DRAFT_TOO_SLOW if self._step > row else Activity.CHECK_TOO_COSTLY
