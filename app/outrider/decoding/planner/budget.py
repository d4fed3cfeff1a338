"""The time that may go into what does not pay at once. Nobody knows when an answer will end."""

from collections.abc import Hashable

_HORIZON = 32  # tokens that are taken to be still to come: few answers are shorter
# Of the time, to keep the main model's prices up to date, and as much for the draft's.
_EXPLORING = 0.003
_LEAST_PRICE = 0.25  # steps: even what is nearly free need not be timed in every round


class Budget:
    """It grows with the tokens that are written, and counts in plain steps of the main model."""

    def __init__(self) -> None:
        self._tokens = self._written = 0  # since the load, and in this answer
        self._last_run: dict[Hashable, int] = {}

    def start(self) -> None:
        self._written = 0

    def record(self, tokens: int) -> None:
        self._tokens += tokens
        self._written += tokens

    def can_invest(self, steps: float, saving: float, wanted: int) -> bool:
        """In what will save so many steps on each token. Most answers go on half as long as they have."""
        return steps <= saving * min(max(_HORIZON, self._written / 2), wanted)

    def can_explore(self, what: Hashable, steps: float) -> bool:
        """What is believed dear is never run, so a wrong price would last unless it was run now and then."""
        return max(steps, _LEAST_PRICE) <= _EXPLORING * (self._tokens - self._last_run.get(what, 0))

    def stalest(self, *widths: int) -> int:
        return min(widths, key=lambda width: self._last_run.get(width, 0))

    def ran(self, what: Hashable) -> None:
        self._last_run[what] = self._tokens
