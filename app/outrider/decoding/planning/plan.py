"""One round's chain as it grows, whether asking the draft for more would pay, and the tree to verify."""

from collections.abc import Container
from itertools import accumulate
from operator import itemgetter, mul
from typing import NamedTuple

from outrider.decoding.planning.acceptance import LIKELY, Scored
from outrider.decoding.planning.prices import DraftCost, Forecast, Prices

HOPELESS = 0.05  # a chain that is this unlikely to hold is not worth extending
_LEAST_LEAF = 0.005
_CONFIRMING_PAYS = 2.5  # tokens won when a proposer that cannot read ahead catches a wrong copy


# A place in the chain, the survival of a rival there, and that rival with any copies that would follow it.
Branch = tuple[int, float, list[Scored]]
_SURVIVAL = itemgetter(1)


class Tree(NamedTuple):
    guesses: list[Scored]  # the chain first
    parents: list[int]
    leaves: int  # how many are beside the chain
    expected: float  # accepted guesses


class Plan:
    def __init__(self, prices: Prices, limit: int, branches: int) -> None:
        self.prices, self.limit = prices, limit
        self._most_rivals = branches - 1
        self.has_leaves = branches > 1
        self.chain: list[Scored] = []
        self.copies: list[Scored] = []  # how the chain would go on by copies alone
        self.weighed: dict[int, list[Scored]] = {}  # by place in the chain, where the draft was asked
        self.survival = 1.0
        self._later_cost: DraftCost | None = None  # of the draft's passes after its first

    @property
    def chances(self) -> list[float]:
        return [each.chance for each in self.chain + self.copies]

    @property
    def has_likely_copy(self) -> bool:
        return bool(self.copies) and self.copies[0].chance > LIKELY

    def add(self, guess: Scored) -> None:
        self.chain.append(guess)
        self.survival *= guess.chance
        self.copies = self.copies[1:] if self.copies and self.copies[0].token == guess.token else []

    def worth_reading(self, cost: DraftCost) -> list[Scored]:
        """Copies for the draft to take in the same pass: a row more costs a fraction of a step."""
        ahead, survival = [], self.survival
        for copy in self.copies[: min(cost.ahead, self.limit - len(self.chain) - 1)]:
            survival *= copy.chance
            if survival * cost.first < cost.row:
                break
            ahead.append(copy)
        return ahead

    def is_worth_asking(self, ahead: list[Scored], cost: DraftCost, forecast: Forecast) -> bool:
        prices, limit = self.prices, min(self.limit, cost.depth)
        if len(self.chain) >= limit:
            return False
        if self.weighed:
            if not cost.further:
                return True  # the pass that made the first guess has made this one too
            cost = self._later_cost = self._later_cost or cost._replace(first=cost.further)
        if self.has_likely_copy:
            if ahead:
                return self.confirming_gain(ahead, cost, forecast) > 0
            return self.survival * (1 - self.copies[0].chance) * _CONFIRMING_PAYS > prices.rate * cost.first
        chances = self.chances
        _, otherwise = prices.best_length(chances)
        gain = prices.drafting_gain(chances[: len(self.chain)], limit, otherwise, forecast, cost, enough=0)
        return (
            gain > 0
            or gain + self.leaves_gain(forecast) > 0
            or self.confirming_gain(ahead, cost, forecast) > 0
        )

    def confirming_gain(self, ahead: list[Scored], cost: DraftCost, forecast: Forecast) -> float:
        if not ahead or cost.skipped:  # it may not have read the passage
            return 0.0
        chances, made = self.chances, len(self.chain)
        return self.prices.confirming_gain(chances[:made], chances[made : made + len(ahead)], forecast, cost)

    @property
    def least_rival(self) -> float:
        """The chance that a rival of the next guess needs, to pay for a row."""
        return self.prices.least_row_cost / self.survival if self.has_leaves else 1.0

    def leaves_gain(self, forecast: Forecast) -> float:
        return self.prices.leaves_gain(self.survival, forecast) if self.has_leaves else 0.0

    def rivals(self, end_tokens: Container[int]) -> list[Branch]:
        """The runners-up and doubted copies whose odds may pay for a row, likeliest first."""
        if not self.has_leaves:
            return []
        found, survival, floor = [], 1.0, max(self.prices.least_row_cost, _LEAST_LEAF)
        for place, guess in enumerate(self.chain):
            for rival in self.weighed.get(place, ()):
                if survival * rival.chance > floor and rival is not guess and rival.token not in end_tokens:
                    found.append((place, survival * rival.chance, [rival]))
            survival *= guess.chance
        return sorted(found, key=_SURVIVAL, reverse=True)[: self._most_rivals]

    def tree(self, branches: list[Branch]) -> Tree:
        """The likeliest guesses, as many as are worth their rows."""
        chances = self.chances
        survivals = list(accumulate(chances, mul))
        if not branches:
            size, _ = self.prices.best_length(chances)
            return Tree(
                (self.chain + self.copies)[:size], list(range(-1, size - 1)), 0, sum(survivals[:size])
            )
        beside = []
        for line, (_, survival, guesses) in enumerate(branches):
            beside.append((line, survival, guesses[0]))
            for guess in guesses[1:]:
                beside.append((line, survival := survival * guess.chance, guess))
        beside.sort(key=_SURVIVAL, reverse=True)
        # No guess is likelier than its parent, so any number of the likeliest make a tree.
        likeliest = sorted([*survivals, *map(_SURVIVAL, beside)], reverse=True)
        size = self.prices.best_size(likeliest)
        length = min(size, sum([each >= likeliest[size - 1] for each in survivals]))
        guesses, parents = (self.chain + self.copies)[:length], list(range(-1, length - 1))
        tips = [place - 1 for place, _, _ in branches]
        for line, _, guess in beside[: size - length]:
            parents.append(tips[line])
            tips[line] = len(guesses)
            guesses.append(guess)
        return Tree(guesses, parents, size - length, sum(likeliest[:size]))
