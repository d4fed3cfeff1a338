"""When Auto plans only now and then. On a fast card, planning a round of no guesses adds a tenth to it."""

_FAST_STEP_SECONDS = 0.02
_IDLE_ROUNDS, _DOZE_ROUNDS = 2, 24


class Doze:
    """Serves one answer."""

    def __init__(self) -> None:
        self.rounds = 0  # left to go without a plan
        self._idle = 0

    def planned(self, idle: bool, step: float) -> None:
        """An `idle` round is a plain step on a card, with the draft at rest."""
        self._idle = self._idle + 1 if idle and step < _FAST_STEP_SECONDS else 0
        self.rounds = _DOZE_ROUNDS if self._idle >= _IDLE_ROUNDS else 0

    def wake(self) -> None:
        self.rounds = self._idle = 0
