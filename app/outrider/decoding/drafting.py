"""Runs a draft or a head by the clock: every pass teaches its cost curve."""

from outrider.decoding.model import Clock, OnProgress
from outrider.decoding.planner.costs import CostCurve
from outrider.decoding.proposers.base import Candidate, Drafter
from outrider.decoding.sampling import Sampler


class TimedDrafter:
    def __init__(self, drafter: Drafter, costs: CostCurve, clock: Clock) -> None:
        self.drafter, self.costs, self._clock = drafter, costs, clock
        self._spent = 0.0
        self._unlearnt: list[tuple[int, float]] = []  # each pass's width and seconds

    def start(self, sampler: Sampler, length: int | None) -> None:
        self.drafter.start(sampler, length)
        if self.drafter.shortlist:
            self.drafter.shortlist.clear()
        self.update()
        self.take_seconds()
        self.costs.pause()

    @property
    def step(self) -> float:
        """The seconds of a usual guess."""
        return self.costs.seconds(1) * self.drafter.passes_a_guess

    def backlog(self, text: list[int]) -> int:
        """The tokens that it must read to guess after this verified text."""
        return next(iter(self.drafter.passes(text, len(text))), 0)

    def seconds(self, text: list[int], known: int) -> float:
        """What `propose` would take now."""
        foreseen = sum([min(self._ways(width)) for width in self.drafter.passes(text, known)])
        return foreseen + (self.step - self.costs.seconds(1))

    def propose(self, text: list[int], known: int) -> list[Candidate]:
        widths = self.drafter.passes(text, known)
        if len(widths) == 1 and widths[0] > 1 and self.costs.switch:
            at_once, one_by_one = self._ways(widths[0])
            if one_by_one < at_once:
                for _ in range(widths[0] - 1):
                    self.prefill(text, known, 1)
                widths = [1]
        began = self._clock()
        candidates = self.drafter.propose(text, known)
        self._ran(self.drafter.passes_made(widths), began)
        return candidates

    def read_along(self, text: list[int], known: int, ahead: list[int]) -> None:
        whole = text + ahead
        widths, began = self.drafter.passes(whole, known), self._clock()
        self.drafter.read_along(whole, known, len(ahead))
        self._ran(widths, began)

    def prefill(self, text: list[int], known: int, count: int, on_progress: OnProgress | None = None) -> None:
        began = self._clock()
        self.drafter.prefill(text, known, count, on_progress)
        self._ran([count], began)

    def take_seconds(self) -> float:
        """Those spent since the last call."""
        spent, self._spent = self._spent, 0.0
        return spent

    def update(self) -> None:
        for width, seconds in self._unlearnt:
            self.costs.observe(width, seconds)
        self._unlearnt.clear()

    def _ways(self, width: int) -> tuple[float, float]:
        """Seconds in one pass, and a token at a time, which spares a card two changes of width."""
        costs = self.costs
        at_once = costs.seconds(width) + 2 * costs.switch * (width > 1)
        return at_once, width * costs.seconds(1) if costs.switch else at_once

    def _ran(self, widths: list[int], began: float) -> None:
        seconds = self._clock() - began
        self._spent += seconds
        if len(widths) == 1:
            self._unlearnt.append((widths[0], seconds))
