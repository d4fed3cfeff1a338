"""One round's arithmetic. Everything is valued in tokens: expected tokens less the rate times the cost."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, islice, repeat
from operator import mul, sub
from typing import NamedTuple

from outrider.settings import MAX_GUESSES

_SMALL_BET = 1.5  # steps: a pass that costs no more needs no cover
_AVERSION = 8.0  # tokens that a round is charged for each step that it is likely to lose without cover
_NEGLIGIBLE = 0.02  # tokens
CONFIRMED = 0.97  # the chance of a copy that the draft agrees with
_OWN_GUESS = 0.9  # of its usual chance: where a copy breaks, the text is harder
_INFORMED = 0.9  # of what knowing exactly where it breaks would be worth
_FAIR_DRAFT = 0.6  # of its guesses kept: a worse one is a poor judge too


class DraftCost(NamedTuple):
    """What a model proposer costs just now, in seconds."""

    first: float  # a round's first guess
    further: float  # each later one: nothing for a head that guesses a whole block in one pass
    row: float  # one more token in a pass
    backlog: int  # tokens that it has yet to read
    debt: float  # reading them
    bulk: float  # each token of a long read
    depth: int = MAX_GUESSES  # the most guesses that it can make in a round
    skipped: int | None = None  # tokens that it left unread, or None if it cannot do that
    entry: float = 0.0  # changes of width that taking part again would bring
    ahead: int = 0  # tokens beyond the text that one pass can take


class Forecast:
    """What the draft's next guesses may be worth: a few cases, by how sure the first turns out to be."""

    def __init__(
        self, shares: Sequence[float], chances: Sequence[float], runners_up: Sequence[float] = ()
    ) -> None:
        self.runners_up = runners_up  # how often its second, third and fourth choices are right
        self.mean = sum([share * chance for share, chance in zip(shares, chances, strict=True)])
        # Easy tokens come in runs, so a sure guess promises more of the same.
        self.cases = [
            (share, chance, (chance + self.mean) / 2) for share, chance in zip(shares, chances, strict=True)
        ]


class Tariff:
    """Each width's seconds, with so many steps for a `change` to it, unless it is among the `exceptions`."""

    def __init__(self, seconds: list[float], change: float, exceptions: Mapping[int, float]) -> None:
        self.steady, self.step = seconds, seconds[0]
        self.seconds = [
            each + exceptions.get(width, change) * self.step for width, each in enumerate(seconds, 1)
        ]
        self.padded = _padded(self.seconds)
        # On average over the widths that a tree would have.
        self.least_row = min(
            [(self.padded[rows] - self.padded[rows // 2]) / (rows - rows // 2) for rows in (3, 7, 15)]
        )


def _padded(seconds: list[float]) -> list[float]:
    """Filler makes any width as cheap as the cheapest above it."""
    return list(accumulate(reversed(seconds), min))[::-1]


class Prices:
    """What checking 0, 1, 2... guesses costs, when `pending` tokens of the text go in the same pass."""

    def __init__(self, tariff: Tariff, speed_up: float, pending: int, room: int, free_rewind: int) -> None:
        seconds = tariff.seconds
        self.step = tariff.step
        self.rate = rate = speed_up / self.step  # tokens a second
        self.least_row_cost = rate * tariff.least_row  # no leaf with worse odds can pay
        self._seconds = cheapest = seconds[pending - 1 : pending + room]
        self._steady, self._pending = tariff.steady, pending
        self.most_guesses = len(cheapest) - 1
        self._paddable = max(0, free_rewind - pending + 2)  # the counts of rows that need no replay
        self._replays: list[float] | None = None
        if self.most_guesses + pending - 1 > free_rewind:
            # A rejection sends the cache back to its checkpoint, and the next pass redoes the tokens
            # that were right: about half of the chain.
            self._replays = [
                rate * max(seconds[min(pending + count // 2, len(seconds) - 1)] - self.step, 0)
                if count + pending - 1 > free_rewind
                else 0.0
                for count in range(len(cheapest))
            ]
            cheapest = _padded(cheapest[: self._paddable]) + cheapest[self._paddable :]
        else:
            cheapest = tariff.padded[pending - 1 :] if pending + room >= len(seconds) else _padded(cheapest)
        self._cheapest = cheapest
        self._costs = self._bare_costs = [rate * each for each in cheapest]

    def insure(self, chances: Iterable[float], funds: float) -> None:
        """Charge each width for the steps that it is likely to lose beyond `funds`, on such a chain."""
        step, covered, self._costs = self.step, (1 + funds) * self.step, self._bare_costs
        if (dearest := max(self._cheapest)) <= (free := max(covered, _SMALL_BET * step)):
            return
        # Each guess that is kept repays a step, so the nth step of the excess is lost if the nth guess is.
        survivals = islice(accumulate(chain(chances, repeat(0.0)), mul), int((dearest - covered) / step) + 1)
        charges = [_AVERSION * (1 - survival) for survival in survivals]
        sums, self._costs = [0.0, *accumulate(charges)], self._bare_costs.copy()
        for rows, seconds in enumerate(self._cheapest):
            if seconds > free:
                whole = int(excess := (seconds - covered) / step)
                self._costs[rows] += sums[whole] + (excess - whole) * charges[whole]

    @property
    def can_pad(self) -> bool:
        return self._replays is None

    def seconds(self, rows: int) -> float:
        return self._seconds[rows]

    def steady(self, rows: int) -> float:
        """The same without a change of width."""
        return self._steady[self._pending - 1 + rows]

    def padding(self, guesses: int) -> int:
        """Filler rows that make the check cheaper."""
        wider = self._seconds[guesses : self._paddable]
        return wider.index(min(wider)) if wider else 0

    def best_length(self, chances: Sequence[float]) -> tuple[int, float]:
        """How much of a chain to check, and what that is worth. None of it is a fair answer."""
        costs, replays = self._costs, self._replays
        best, best_value = 0, -costs[0]
        survival, expected = 1.0, 0.0
        for length, chance in enumerate(chances, 1):
            survival *= chance
            expected += survival
            value = expected - costs[length]
            if replays is not None:
                value -= (1 - survival) * replays[length]
            if value > best_value:
                best, best_value = length, value
        return best, best_value

    def best_size(self, survivals: Sequence[float]) -> int:
        """How many nodes of a tree to check, when they come likeliest first."""
        values = list(map(sub, accumulate(survivals, initial=0.0), self._costs))
        return values.index(max(values))

    def leaves_gain(self, survival: float, forecast: Forecast) -> float:
        """What the runners-up of one more draft step are likely to add."""
        row = self.least_row_cost
        return sum([max(0.0, survival * chance - row) for chance in forecast.runners_up])

    def confirming_gain(
        self, chain: Sequence[float], copies: Sequence[float], forecast: Forecast, cost: DraftCost
    ) -> float:
        """What it adds if the draft reads the `copies` that would follow the chain, all in one pass.

        It tells where they go wrong, which spares the rows beyond, and it has a guess of its own there.
        """
        costs, replays, own = self._costs, self._replays, _OWN_GUESS * forecast.mean
        survival, expected = math.prod(chain), sum(accumulate(chain, mul))
        best, informed, reached = self.best_length(chain)[1], 0.0, 1.0
        for length, chance in enumerate([*copies, 0.0], len(chain) + 1):
            holds = survival * own
            value = expected + holds - costs[length] - ((1 - holds) * replays[length] if replays else 0)
            informed += reached * (1 - chance) * max(best, value)
            reached *= chance
            survival *= max(CONFIRMED, chance)
            expected += survival
            best = max(best, expected - costs[length] - ((1 - survival) * replays[length] if replays else 0))
        blind = self.best_length([*chain, *copies])[1]
        insight = _INFORMED * min(1.0, forecast.mean / _FAIR_DRAFT) ** 2
        return insight * (informed - blind) - self.rate * (cost.first + cost.row * len(copies))

    def drafting_gain(
        self,
        chances: Sequence[float],
        limit: int,
        otherwise: float,
        forecast: Forecast,
        cost: DraftCost,
        enough: float = math.inf,
    ) -> float:
        """What one more draft step adds to a round that is worth `otherwise` without it.

        After the step we know how sure its guess is, and may go on or drop it: that choice has value too.
        The sum is left unfinished once it is `enough`.
        """
        survival, lead = 1.0, -otherwise
        for chance in chances:
            survival *= chance
            lead += survival
        costs, replays, lengths = self._costs, self._replays, range(len(chances) + 1, limit + 1)
        gain, step = -self.rate * cost.first, self.rate * cost.further
        if lengths:  # the choice can only add to the worth of a guess with the usual odds
            holds, length = survival * forecast.mean, lengths[0]
            usual = gain + lead + holds - costs[length] - ((1 - holds) * replays[length] if replays else 0)
            if usual > enough:
                return usual
        least = max(step, _NEGLIGIBLE)
        for share, chance, later in reversed(forecast.cases):
            best, total, holds = 0.0, lead, survival * chance
            for length in lengths:
                total += holds
                value = total - costs[length] - ((1 - holds) * replays[length] if replays else 0)
                if value > best:
                    best = value
                holds *= later
                if holds < least or gain + share * best > enough:
                    break
                total -= step
            gain += share * best
            if gain > enough:
                break
        return gain
