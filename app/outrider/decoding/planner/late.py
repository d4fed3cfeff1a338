"""Auto for a card so quick that to plan a plain step would add several percent to it."""

from outrider.decoding.planner.planner import Planner
from outrider.decoding.records import Activity, Proposal, Verified
from outrider.decoding.sequence import TokenSequence

QUICK_STEP = 0.01  # seconds: beside a slower step, a plan takes about 1%
_LATE_ROUNDS = 15  # in a row: the drafter is considered only in those between


class LatePlanner(Planner):
    """After a plain step, the next ones start at once, and copies are weighed while the card computes.

    Once those would have paid, rounds are planned in time again.
    """

    _late = 0  # rounds to go

    def propose(self, sequence: TokenSequence) -> Proposal:
        return self._labelled(Proposal()) if self._late else super().propose(sequence)

    def update(self, sequence: TokenSequence, previous: Verified) -> None:
        super().update(sequence, previous)
        if self._late:
            prices = self._prices(sequence)
            survivals = self._grow(sequence, prices, None).survivals()
            self._widths.choose(*prices.by_width(survivals), prices.rate * self._costs.switch)
            self._budget.ran(1)
            self._expect(1.0, 1.0)
        is_plain = self._widths.width == 1 and self.activity not in (
            Activity.DRAFTING,
            Activity.DRAFT_READING,
        )
        self._late = (self._late or _LATE_ROUNDS + 1) - 1 if is_plain else 0
