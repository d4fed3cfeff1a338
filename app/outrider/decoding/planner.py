"""Auto: each round, the chain of copies and draft guesses with the best expected value on this machine."""

import numpy as np

from outrider.decoding.copier import Copier, Copy, Cursor
from outrider.decoding.costs import CostCurve
from outrider.decoding.draft_odds import DraftOdds, Opinion
from outrider.decoding.drafter import Drafter
from outrider.decoding.loop import Chain, Guesser
from outrider.decoding.model import Model
from outrider.decoding.odds import COPY, Odds
from outrider.decoding.prices import Prices, Prospect
from outrider.decoding.records import Activity, Origin

_RATE_MEMORY = 0.85
_HOPELESS = 0.03  # a chain that is this unlikely to hold is not worth extending
_CONFIRMING_PAYS = 1.0  # tokens won by catching a wrong copy

_SAVING_MEMORY = 0.97  # per token
_USUAL_ANSWER = 300  # tokens still to come, for all we know
_SLICE_STEPS, _LONGEST_SLICE_SECONDS = 8, 0.35
_PROBE_SHARE, _PROBE_TOKENS = 0.025, 8
_FORGETTING = 0.003  # per token that the draft sits out
_GOOD_DRAFT = Prospect(np.array([1.0]), np.array([0.85]))


class Planner(Guesser):
    def __init__(self, main: Model, costs: CostCurve, odds: Odds, drafter: Drafter | None) -> None:
        self.activity = Activity.DRAFTING if drafter else Activity.NOTHING_TO_COPY
        self._main = main
        self._costs = costs
        self._odds = odds
        self._drafter = drafter
        self._draft_odds = DraftOdds(odds)
        # A new answer may be a new kind of text.
        odds.relax(COPY, 0.5)
        self._draft_odds.relax(0.5)
        self._copier: Copier | None = None
        self._answer_start = 0
        self._recent_tokens = self._recent_steps = 0.0
        self._saved_steps = self._saved_over = 0.0  # what the draft would have saved, over so many tokens
        self._round_saving = 0.0
        self._probe_credit = 0.0
        self._guesses: list[int] = []
        self._opinions: dict[int, Opinion] = {}

    def guess(self, text: list[int], room: int, wanted: int | None) -> Chain:
        known = len(text)
        if self._copier is None:
            self._copier, self._answer_start = Copier(text, self._odds), known
        seconds = self._costs.prices(known)
        self._step = float(seconds[0])
        # Counted in plain steps, so that a change in the machine's load does not disturb it.
        speed_up = max(1.0, (self._recent_tokens + 1) / (self._recent_steps + 1))
        self._rate = speed_up / self._step
        prices = Prices(seconds, self._rate, known - len(self._main.tokens), room, self._main.free_rewind)
        limit = prices.most_guesses if wanted is None else min(prices.most_guesses, wanted - 1)
        self._opinions = {}
        try:
            chances, origins = self._build(self._copier, text, prices, limit, wanted)
            self._guesses = text[known:]
        finally:
            del text[known:]

        length, _ = prices.best_length(chances)
        padding = prices.padding(length)
        draft_seconds = self._drafter.take_seconds() if self._drafter else 0.0
        expected = 1 + float(np.cumprod(chances[:length]).sum())
        drafting = len(self._opinions) * self._drafter.seconds(1, known) if self._drafter else 0.0
        self._recent_tokens = self._recent_tokens * _RATE_MEMORY + expected
        self._recent_steps = (
            self._recent_steps * _RATE_MEMORY + (prices.seconds(length + padding) + drafting) / self._step
        )
        copying = length > 1 and Origin.DRAFT not in origins[:length]
        activity = Activity.COPYING if copying else self.activity
        return Chain(self._guesses[:length], tuple(origins[:length]), padding, draft_seconds, activity)

    def learn(self, text: list[int], new: int, width: int, seconds: float) -> None:
        assert self._copier
        start = len(text) - new
        self._costs.observe(width, start, seconds)
        self._copier.learn(text, new)
        # Guesses that were trimmed off can be scored too, as far as the chain before them held.
        for place, (guess, token) in enumerate(zip(self._guesses, text[start:], strict=False)):
            if opinion := self._opinions.get(place):
                self._draft_odds.learn(opinion, token)
            if guess != token:
                break
        if self._drafter and not self._opinions:
            self._draft_odds.relax(_FORGETTING * new)
        fading = _SAVING_MEMORY**new
        self._saved_steps = self._saved_steps * fading + self._round_saving * new
        self._saved_over = self._saved_over * fading + new

    def _build(
        self, copier: Copier, text: list[int], prices: Prices, limit: int, wanted: int | None
    ) -> tuple[list[float], list[Origin]]:
        """Append the chain to `text`; return each guess's chance and origin."""
        known, cursor, drafter = len(text), copier.cursor, self._drafter
        chances: list[float] = []
        origins: list[Origin] = []
        survival = 1.0
        copies = self._copies(copier, cursor, text, limit, survival)
        if drafter and limit:
            step_cost = self._rate * drafter.seconds(1, known)
            prospect = self._draft_odds.prospect
            ready = self._prepare(drafter, text, prices, limit, wanted, copies, step_cost)
            while ready and len(chances) < limit and survival > _HOPELESS:
                copy = copies[0] if copies else None
                if copy and copy.chance > 0.5:
                    ask = survival * (1 - copy.chance) * _CONFIRMING_PAYS > step_cost
                else:
                    _, otherwise = prices.best_length(chances + [each.chance for each in copies])
                    ask = prices.drafting_gain(chances, limit, otherwise, prospect, step_cost) > 0
                    if not ask:
                        break
                if ask:
                    opinions = self._draft_odds.weigh(
                        *drafter.guess(drafter.rows(text, known)[0], text), copy
                    )
                    self._opinions[len(chances)] = opinions[0]
                    best = max(opinions, key=lambda opinion: opinion.chance)
                    token, chance = best.token, best.chance
                    origins.append(Origin.DRAFT if best is opinions[0] else Origin.COPY)
                else:
                    assert copy
                    token, chance = copy.token, copy.chance
                    origins.append(Origin.COPY)
                text.append(token)
                chances.append(chance)
                survival *= chance
                cursor = copier.advance(cursor, text, len(text))
                if copy and token == copy.token and len(copies) > 1:
                    del copies[0]
                else:
                    copies = self._copies(copier, cursor, text, limit - len(chances), survival)
        text.extend(copy.token for copy in copies)
        return chances + [copy.chance for copy in copies], origins + [Origin.COPY] * len(copies)

    @staticmethod
    def _copies(copier: Copier, cursor: Cursor, text: list[int], most: int, survival: float) -> list[Copy]:
        copies: list[Copy] = []
        end = len(text)
        while len(copies) < most and survival > _HOPELESS and (copy := copier.best(cursor, text)):
            copies.append(copy)
            text.append(copy.token)
            cursor = copier.advance(cursor, text, len(text))
            survival *= copy.chance
        del text[end:]
        return copies

    def _prepare(
        self,
        drafter: Drafter,
        text: list[int],
        prices: Prices,
        limit: int,
        wanted: int | None,
        copies: list[Copy],
        step_cost: float,
    ) -> bool:
        """Whether the draft takes part in this round. If not, it may read a slice or be probed."""
        known, backlog = len(text), drafter.backlog(text)
        _, otherwise = prices.best_length([copy.chance for copy in copies])
        gain = prices.drafting_gain((), limit, otherwise, self._draft_odds.prospect, step_cost)
        per_token = drafter.seconds(128, known) / 128
        self._round_saving = gain / (1 + gain) if gain > 0 else -per_token / self._step
        saving = (self._saved_steps + self._round_saving) / (self._saved_over + 1) * self._step
        horizon = max(_USUAL_ANSWER, known - self._answer_start)
        horizon = horizon if wanted is None else min(horizon, wanted)
        catching_up = drafter.seconds(backlog, known - backlog)
        debt = catching_up - drafter.seconds(1, known)
        slice_seconds = min(_SLICE_STEPS * self._step, _LONGEST_SLICE_SECONDS)
        if debt < max(saving * horizon, gain / self._rate):
            if debt <= slice_seconds:
                self.activity = Activity.DRAFTING
                return True
            if gain > 0:
                drafter.read(text, min(backlog - 1, max(32, int(backlog * slice_seconds / catching_up))))
                self.activity = Activity.DRAFT_READING
            return False

        _, plain = prices.best_length(())
        if prices.drafting_gain((), limit, plain, self._draft_odds.prospect, step_cost) > 0.1:
            self.activity = Activity.DRAFT_READ_TOO_COSTLY
        elif prices.drafting_gain((), limit, plain, _GOOD_DRAFT, step_cost) > 0.2:
            self.activity = Activity.TOO_FEW_KEPT
            self._probe_credit += _PROBE_SHARE * self._step
            if backlog > _PROBE_TOKENS and catching_up < min(self._probe_credit, slice_seconds):
                self._probe_credit = 0.0
                self._probe(drafter, text)
        else:
            self.activity = Activity.DRAFT_TOO_SLOW if step_cost > 0.35 else Activity.CHECK_TOO_COSTLY
        return False

    def _probe(self, drafter: Drafter, text: list[int]) -> None:
        """Score the draft on tokens that are already known. The main model is not involved."""
        rows = drafter.rows(text[:-1], len(text), _PROBE_TOKENS)
        for position, row in enumerate(rows, len(text) - _PROBE_TOKENS):
            opinion = self._draft_odds.weigh(*drafter.guess(row, text[:position]), None)[0]
            self._draft_odds.learn(opinion, text[position])
