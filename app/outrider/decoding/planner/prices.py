"""A round's arithmetic, in tokens: what it is expected to gain, less its seconds times the going rate."""

import numpy as np
from numpy.typing import NDArray

from outrider.decoding.planner.costs import CostCurve
from outrider.settings import MAX_CHECK_ROWS

Values = NDArray[np.float64]

_SPREAD = 0.8  # a drafter's guesses are surer or less sure than their mean, by this share of the room
_REGRET_MEMORY = 0.9  # per round: what another width would have gained long ago says little of the next
# Switches that a wider pass must repay: there, back, and the rounds that show when it is time to go back.
_WIDENING = 3


class Prices:
    """For a pass that has `pending` tokens of the text, and `room` for so many rows more."""

    def __init__(self, costs: CostCurve, speed_up: float, pending: int, room: int, free_rewind: int) -> None:
        self.step = costs.seconds(1)
        self.rate = speed_up / self.step
        self.row = (costs.seconds(4) - self.step) / 3  # seconds, in a usual pass
        self._pending, self._widths = pending, self.rate * costs.table()
        self._rows = self._widths[pending - 1 : pending + room]  # by the number of rows
        self._free = max(0, free_rewind + 1 - pending)  # the most rows that a rejection costs nothing after
        self._padded: list[float] = []

    def by_width(self, survivals: list[float]) -> tuple[Values, Values]:
        """The expected tokens of a pass of each width from 1, and its value, with the likeliest guesses."""
        pending, guesses = self._pending, len(survivals)
        tokens = np.zeros(MAX_CHECK_ROWS)
        tokens[0], tokens[pending : pending + guesses] = 1.0, survivals
        values = tokens.cumsum(out=tokens) - self._widths
        for rows in range(self._free + 1, guesses + 1):
            values[pending + rows - 1] -= (1 - survivals[rows - 1]) * self._replay(rows)
        # Rows beyond the guesses are padding, which is always rejected.
        widest = pending + min(max(self._free, guesses), len(self._rows) - 1)
        values[: pending - 1] = values[widest:] = -np.inf
        return tokens, values

    def draft_gain(
        self, rows: int, survival: float, copy: float, mean: float, second: float, further: float, depth: int
    ) -> float:
        """What the drafter's guess adds after a node, in a tree of so many rows, before its own time.

        The best `copy` there has that chance. The guess has the chance `mean`, and its runner-up `second`.
        Up to `depth` guesses may follow, at `further` seconds each.
        """
        if not self._padded:  # padding makes any width as cheap as the cheapest above it
            self._padded = np.minimum.accumulate(self._rows[::-1])[::-1].tolist()
        prices, step = self._padded[rows : rows + depth + 1], self.rate * further

        def chain(chance: float) -> float:
            """The best that can be made of a guess with this chance: to drop it, check it, or go on."""
            best, total, holds = 0.0, prices[0], survival * chance
            for length, price in enumerate(prices[1:], rows + 1):
                total += holds
                replay = (1 - holds) * self._replay(length) if length > self._free else 0.0
                best = max(best, total - price - replay)
                if (holds := holds * mean) <= step:
                    break
                total -= step
            return best

        # We choose after seeing how sure the guess is. It also tells a right copy from a wrong one.
        spread = _SPREAD * min(mean, 1 - mean)
        unaided = (chain(mean - spread) + chain(mean + spread)) / 2
        gain = copy * chain(1.0) + (1 - copy) * unaided - chain(copy) if copy else unaided
        return gain + (
            max(0.0, survival * (1 - copy) * second - prices[2] + prices[1]) if prices[2:] else 0.0
        )

    def _replay(self, rows: int) -> float:
        """After a rejection a recurrent cache goes back to its checkpoint, and redoes about half the rows."""
        redone = min(self._pending + rows // 2, MAX_CHECK_ROWS - 1)
        return max(0.0, self._widths.item(redone) - self._widths.item(0))


class WidthChoice:
    """Keeps to one width until another would have gained enough more, of late, to pay for the switch.

    Where switching is free, that is simply the best width for each round.
    """

    def __init__(self) -> None:
        self.width = 1
        self._regrets = np.zeros(MAX_CHECK_ROWS)

    def choose(self, tokens: Values, values: Values, switch: float) -> int:
        held = self.width - 1
        if not switch or values[held] == -np.inf:
            return self._move(int(values.argmax()) + 1)
        lead = values - values[held]
        surplus = self._regrets + lead - switch
        surplus[held + 1 :] -= (_WIDENING - 1) * switch
        if surplus[best := int(surplus.argmax())] > 0:
            return self._move(best + 1)
        # Only for the tokens that this round will make: later rounds count the rest of the same guesses.
        self._regrets = np.maximum(_REGRET_MEMORY * self._regrets + lead * (tokens[held] / tokens), 0.0)
        return self.width

    def _move(self, width: int) -> int:
        self.width = width
        self._regrets.fill(0.0)
        return width
