"""When the drafter's next guess is worth its time."""

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.planner.acceptance import Acceptance
from outrider.decoding.planner.budget import Budget
from outrider.decoding.planner.prices import Prices
from outrider.decoding.planner.tree import GuessNode, GuessTree
from outrider.decoding.proposers.base import Candidate, Proposer
from outrider.decoding.records import Activity

_LONGEST_READ = 0.35  # seconds of the draft's prefill between two rounds, so that the text keeps coming
_WORTH_READING = 0.25  # the survival down to which it reads along a run of copies
_SPARED = 0.25  # of its rows, at a break: half lie beyond it, and a blind check would have had half of those


class DraftRule:
    """Serves one answer."""

    def __init__(self, draft: TimedDrafter, copier: Proposer, acceptance: Acceptance, budget: Budget) -> None:
        self._copier = copier
        self._draft, self._acceptance, self._budget = draft, acceptance, budget
        self.activity = Activity.DRAFTING  # what it did in the latest round, or why it rested
        self.seconds = 0.0  # that its guesses should have taken in that round

    def start_round(self, tree: GuessTree, prices: Prices, switch: float, wanted: int) -> None:
        """`switch` is the seconds that the main model would need to leave plain steps, and to come back."""
        self._tree, self._prices, self._switch, self._wanted = tree, prices, switch, wanted
        self._step, self.seconds = self._draft.step, 0.0
        self._further = 0.0 if self._draft.drafter.is_block else self._step
        self._depth = min(tree.depth, self._draft.drafter.depth)
        self._looked = 0  # the depth up to which copies have been looked at
        self._last: tuple[int, ...] = ()  # the path after which it was last asked

    def candidates(self, node: GuessNode, text: list[int]) -> list[Candidate]:
        """The drafter's, after the node that `text` ends with. None where they would not pay."""
        known = len(text) - len(node.path)
        if len(node.path) >= self._depth or node.path[: len(self._last)] != self._last:
            return []  # a drafter follows only one branch
        if node.survival < self._prices.rate * self._further and len(node.path) >= self._looked and node.path:
            return []  # not even a sure guess would pay
        ahead, gain, more = self._copies_ahead(node, text)
        gain = max(self._gain(node), gain - self._prices.rate * more)
        seconds = self._at_once(gain, text, known) if node.path else self._at_root(gain, text)
        if seconds is None:
            return []
        if ahead:
            self._draft.read_along(text, known, ahead)
        self.activity, self._last, self._switch = Activity.DRAFTING, node.path, 0.0
        self.seconds += seconds + more
        self._budget.ran("draft")
        return self._draft.propose(text, known)

    def _at_root(self, gain: float, text: list[int]) -> float | None:
        """The seconds of its guess, if that pays. To get started is an investment that later rounds repay."""
        prices, step = self._prices, self._step
        if (gain := gain - prices.rate * step) <= 0:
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

    def _at_once(self, gain: float, text: list[int], known: int) -> float | None:
        """The same further on, where it must pay in this round."""
        seconds = self._draft.seconds(text, known)
        return seconds if gain >= self._prices.rate * (seconds + self._switch) or not seconds else None

    def _copies_ahead(self, node: GuessNode, text: list[int]) -> tuple[list[int], float, float]:
        """Likely copies that the same pass could read, what that would gain, and the seconds that it adds.

        The drafter shows where such a run breaks, which spares the rows beyond, and has a guess there.
        """
        draft, prices, depth = self._draft, self._prices, len(node.path)
        if depth < self._looked or not draft.drafter.reads_along or draft.costs.switch > self._step:
            return [], 0.0, 0.0
        start, copies, holds = len(text), node.copies, 1.0
        room = min(self._depth - depth, self._tree.room) - 1
        while (
            copies and len(text) - start < room and node.survival * holds * copies[0].chance > _WORTH_READING
        ):
            holds *= copies[0].chance
            text.append(copies[0].token)
            copies = self._acceptance.score_copies(self._copier.propose(text, start - depth))
        ahead, text[start:] = text[start:], []
        self._looked = depth + len(ahead) + 1
        at_a_break = self._acceptance.first + prices.rate * prices.row * len(ahead) * _SPARED
        more = draft.costs.seconds(len(ahead) + 1) - self._step + 2 * draft.costs.switch * bool(ahead)
        return ahead, node.survival * (1 - holds) * at_a_break, more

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
            if draft.backlog(text) <= 1:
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
