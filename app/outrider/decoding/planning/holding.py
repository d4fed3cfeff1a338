"""Which width the main model keeps to, where changing it is dear.

CUDA replays a recorded pass only from the third of a width on. No single round repays a move, so the width
to come back to, the home, is chosen from the forecast. A round pays for leaving it, and for the way back.
"""

from itertools import accumulate

from outrider.decoding.planning.costs import SETTLED, Change, Streak
from outrider.decoding.planning.prices import DraftCost, Forecast, Tariff
from outrider.decoding.records import Activity

_DEEPEST = 8  # draft steps that a home is reckoned with
_HORIZON = 30  # steps within which a move must pay


class Holding:
    """Serves one answer."""

    def __init__(self) -> None:
        self.home = 0  # until the first round
        self.run = 0  # of the latest pass
        self._aim = 1  # the home for rounds in which the draft takes part
        self._streak, self._passes = Streak(), 0

    def reprice(self, seconds: list[float], change: Change, offloaded: bool) -> None:
        """`tariff` is for the next round. `outlook` is for the long run, in which plain steps stay plain."""
        self._seconds, self._change, self.holds = seconds, change, offloaded and change.is_dear
        if self.holds:
            self.tariff, self.outlook = self._tariff(), self._outlook()
        else:
            self.tariff = self.outlook = Tariff(seconds, change.first, {1: 0.0, self._streak.width: 0.0})

    def aim(self, forecast: Forecast, cost: DraftCost, branches: int, free_rewind: int) -> None:
        if not self.holds:
            return
        seconds = self._seconds[: free_rewind + 1]
        rates, survival = [1 / each for each in seconds], 1.0
        chain: list[float] = []
        rivals: list[float] = []
        for depth in range(min(_DEEPEST, cost.depth)):
            rivals += [survival * chance for chance in forecast.runners_up]
            chain.append(survival := survival * forecast.mean)
            nodes = sorted(chain + sorted(rivals, reverse=True)[: branches - 1], reverse=True)
            drafting = cost.first + depth * cost.further
            for rows, gain in zip(range(1, len(seconds)), accumulate(nodes), strict=False):
                rates[rows] = max(rates[rows], (1 + gain) / (seconds[rows] + drafting))
        if self.home:
            rates[self.home - 1] *= 1 + sum(self._change) / _HORIZON
        if (best := rates.index(max(rates)) + 1) != self._aim:
            self._aim = best
            self.outlook = self._outlook()

    @property
    def entry(self) -> float:
        """The seconds that it takes to leave plain steps for the draft's width, and to come back."""
        return 2 * sum(self._change) * self._seconds[0] if self.holds and self.home == 1 != self._aim else 0.0

    def settle(self, draft: Activity) -> None:
        """Choose the home by what the draft does in this round."""
        home = {Activity.DRAFTING: self._aim, Activity.COPIES_SUFFICE: self.home or 1}.get(draft, 1)
        if home != self.home:
            self.home = home
            self.tariff = self._tariff()

    def take(self, width: int) -> tuple[float, float]:
        """Note a pass. The steps that changing adds to it: as a part of the going rate, and once only."""
        self.home, self.run = self.home or 1, self._streak.add(width)
        steps = self._change[self.run] if self.run < SETTLED else 0.0
        self._passes += 1
        if not self.holds:
            return steps, 0.0
        # Plain steps would have to settle after the prompt too.
        owed = self._change[self._passes - 1] if self._passes <= SETTLED else 0.0
        return (0.0, steps - owed) if width == self.home else (steps, -owed)

    def _tariff(self) -> Tariff:
        """What each width costs from here, beyond going home at once."""
        (first, second), home, last = self._change, self.home or 1, self._streak.width
        unrecorded = self._streak.run(last) < SETTLED
        if last == home:
            return Tariff(self._seconds, 2 * first + second * (not unrecorded), {home: 0.0})
        return Tariff(self._seconds, first, {last: second * unrecorded, home: 0.0})

    def _outlook(self) -> Tariff:
        return Tariff(self._seconds, self._change.round_trip, {1: 0.0, self._aim: 0.0})
