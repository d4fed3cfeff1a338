"""What every proposer that runs a model shares: its passes teach its cost curve."""

from outrider.decoding.planning.costs import CostCurve, Streak
from outrider.decoding.proposers.base import ModelProposer, Setup


class TimedProposer(ModelProposer):
    def __init__(self, costs: CostCurve, setup: Setup) -> None:
        self._costs, self._setup = costs, setup
        self._passes: list[tuple[int, int, float, int]] = []  # this round's: width, position, seconds, run
        self._unlearnt: list[tuple[int, int, float, int]] = []
        self._streak = Streak()
        self._rounds = 0

    def end_round(self) -> float:
        self._unlearnt, self._passes = self._passes, []
        return sum([seconds for _, _, seconds, _ in self._unlearnt])

    def meanwhile(self) -> None:
        costs, load = self._costs, self._setup.main.costs.load
        passes = [
            (width, position, seconds / load, run)
            for width, position, seconds, run in self._unlearnt
            if not costs.stalled(
                width, seconds / load, costs.seconds(width, position) + costs.unsettled(run, position)
            )
        ]
        self._unlearnt = []
        if passes:  # learning from one of them is plenty
            self._rounds += 1
            costs.observe(*(max(passes) if self._rounds % 2 else passes[-1]))

    def _ran(self, width: int, position: int, began: float) -> None:
        self._passes.append((width, position, self._setup.clock() - began, self._streak.add(width)))
