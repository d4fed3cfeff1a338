"""When the drafter's next guess is worth its time."""

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.planner.acceptance import Acceptance
from outrider.decoding.planner.budget import Budget
from outrider.decoding.planner.prices import Prices
from outrider.decoding.planner.tree import GuessNode, GuessTree
from outrider.decoding.proposers.base import Candidate
from outrider.decoding.records import Activity

_LONGEST_READ = 0.35  # seconds of the draft's prefill between two rounds, so that the text keeps coming


class DraftRule:
    """Serves one answer."""

    def __init__(self, draft: TimedDrafter, acceptance: Acceptance, budget: Budget) -> None:
        self._draft, self._acceptance, self._budget = draft, acceptance, budget
        self.activity = Activity.DRAFTING  # what it did in the latest round, or why it rested
        self.seconds = 0.0  # that its guesses should have taken in that round

    def start_round(self, tree: GuessTree, prices: Prices, switch: float, wanted: int) -> None:
        """`switch` is the seconds that the main model would need to leave plain steps, and to come back."""
        self._tree, self._prices, self._switch, self._wanted = tree, prices, switch, wanted
        self._step, self.seconds = self._draft.step, 0.0
        self._further = 0.0 if self._draft.drafter.is_block else self._step
        self._depth = min(tree.depth, self._draft.drafter.depth)
        self._last: tuple[int, ...] = ()  # the path after which it was last asked

    def candidates(self, node: GuessNode, text: list[int]) -> list[Candidate]:
        """The drafter's, after the node that `text` ends with. None where they would not pay."""
        seconds = self._at_once(node, text) if node.path else self._at_root(text)
        if seconds is None:
            return []
        self.activity, self._last, self._switch = Activity.DRAFTING, node.path, 0.0
        self.seconds += seconds
        self._budget.ran("draft")
        return self._draft.propose(text, len(text) - len(node.path))

    def _at_root(self, text: list[int]) -> float | None:
        """The seconds of its guess, if that pays. To get started is an investment that later rounds repay."""
        prices, step = self._prices, self._step
        if (gain := self._gain(self._tree.root) - prices.rate * step) <= 0:
            return self._rest(self._why_not(), text)
        reading = self._draft.seconds(text, len(text)) - step
        start = reading + self._switch
        if gain < prices.rate * start and not self._budget.can_invest(
            start / prices.step, self._saving(gain), self._wanted
        ):
            is_long = reading > self._switch
            return self._rest(Activity.DRAFT_READ_TOO_COSTLY if is_long else Activity.CHECK_TOO_COSTLY, text)
        if reading > max(_LONGEST_READ, step) and (backlog := self._draft.backlog(text)) > 1:
            self.activity = Activity.DRAFT_READING
            self._draft.prefill(text, len(text), max(1, int((backlog - 1) * _LONGEST_READ / reading)))
            return None
        return step

    def _at_once(self, node: GuessNode, text: list[int]) -> float | None:
        """The same further on, where it must pay in this round. A drafter follows only one branch."""
        if len(node.path) >= self._depth or node.path[: len(self._last)] != self._last:
            return None
        if (worth := self._gain(node) / self._prices.rate) <= self._further:
            return None
        seconds = self._draft.seconds(text, len(text) - len(node.path))
        return seconds if worth > seconds + self._switch else None

    def _gain(self, node: GuessNode) -> float:
        copy = node.copies[0].chance if node.copies else 0.0
        first, second = self._acceptance.forecast()
        second *= self._tree.can_branch
        rows, depth = len(self._tree), self._depth - len(node.path)
        return self._prices.draft_gain(rows, node.survival, copy, first, second, self._further, depth)

    def _saving(self, gain: float) -> float:
        """The steps that it would save on each later token, which may have no copy like this one's."""
        if self._tree.root.copies:
            gain = min(gain, self._gain(GuessNode()) - self._prices.rate * self._step)
        return gain / max(1 + gain, 1 / (1 - self._acceptance.forecast()[0]))  # over the tokens of a round

    def _rest(self, why: Activity, text: list[int]) -> float | None:
        """Now and then it reads a token all the same, to be timed again."""
        draft, self.activity = self._draft, why
        steps = min(1.0, self._step / self._prices.step) + draft.costs.switch / self._prices.step
        if self._budget.can_explore("draft", steps):
            draft.costs.pause()
            if draft.backlog(text) == 1:
                return self._step
            self._budget.ran("draft")
            draft.prefill(text, len(text), 1)
        return None

    def _why_not(self) -> Activity:
        copies, first, row = self._tree.root.copies, self._acceptance.first, self._prices.row
        if copies and copies[0].chance > max(first, 1 / 2):
            return Activity.COPIES_SUFFICE
        if first < 1 / 2 and self._step + row < self._prices.step:
            return Activity.TOO_FEW_KEPT
        return Activity.DRAFT_TOO_SLOW if self._step > row else Activity.CHECK_TOO_COSTLY
