"""Whether the draft takes part in a round, catches up on the text, is probed, or rests.

Nobody knows when an answer will end. So whatever does not pay at once, such as reading the prompt, is
paid for out of what guessing has saved in this answer, or is about to.
"""

import math
from collections.abc import Callable
from itertools import accumulate, repeat
from operator import mul
from typing import NamedTuple

from outrider.decoding.planning.plan import Plan
from outrider.decoding.planning.prices import CONFIRMED, DraftCost, Forecast, Prices
from outrider.decoding.records import Activity

PROBE_TOKENS = 8
_WORTHWHILE, _WORTH_PROBING = 0.02, 0.15  # tokens gained in a round
_GOOD_DRAFT = Forecast([1.0], [0.95])
# Copies come in bursts, which promise more than the answer keeps. So reading for their sake has a limit:
_READ_TO_CONFIRM, _CONFIRMING_SAVES = 1.5, 0.03  # steps, or so many for each token written
_UNCOVERED = 1.5  # tokens of gain that a confirming pass must promise for each step beyond the funds
_POOR_DRAFT = 0.5  # of its guesses kept
_SLOW_DRAFT = 0.35  # of a main step
_SAVING_MEMORY = 0.97  # per token
_RATE_MEMORY = 0.85  # per round
_SURE_TO_COME, _SHORT_ANSWER, _LIKELY_TO_COME = 3, 20, 48  # tokens
_ENTRY_REPAID = 6  # tokens, within which the changes of width that start the draft must pay
_STAKE = 0.015  # of the time, which may be lost
_CUSHION = 2.0  # steps that are saved before any go on what may pay later
_SAFE = 4.0  # steps saved, after which a round takes any bet that pays on average and that they cover
_MARGIN = 0.05  # until then, the gain that it must promise
_LONG_RUN = 0.005  # steps for each token written, beyond the stake: in a long answer, luck evens out
_DRAFT_CREDIT = 0.6  # steps: once the draft has run, to refuse its guesses is a sure loss
_SLICE_STEPS, _LONGEST_SLICE_SECONDS, _LEAST_SLICE_TOKENS = 8, 0.35, 32
_LEAST_RECENT = 96  # tokens that the draft needs to see
_LEAST_SKIP, _LEAST_SKIP_SHARE = 0.75, 0.5  # in steps, and of the whole read, which is likely to follow
_WHOLE_TEXT_SAVES = 0.2  # of a step for each token, over a draft that saw only the recent part
# Of the time: at most, and beyond reading while nothing is saved.
_PROBE_SHARE, _LEAN_PROBE_SHARE = 0.025, 0.005
_RETRY_AFTER, _FIRST_RETRY_AFTER = 400, 8  # rounds
_RETRY_GRANT = 2.0  # steps, once for each load, to test beliefs that look like a stall
_SUSPECT = 0.8  # of a plain step, for a row or for a draft step


class Decision(NamedTuple):
    activity: Activity  # the draft takes part if this is DRAFTING
    read: int = 0  # tokens to catch up on
    probe: bool = False  # try it on the last few tokens, which are known
    skip: int | None = None  # for `ModelProposer.skip`, before all else


class Retries:
    """What is believed too dear is never run, so a wrong belief would last. This outlives an answer."""

    DRAFT = 0  # any other key is a width of the main model

    def __init__(self) -> None:
        self.grant = _RETRY_GRANT
        self.draft_is_proven = False  # it has guessed better than noise, so no later answer need try it out
        self._round = _RETRY_AFTER - _FIRST_RETRY_AFTER
        self._last_run = {1: self._round}

    def doubt_all(self) -> None:
        self._last_run.clear()

    def ran(self, width: int, draft: bool) -> None:
        self._round += 1
        self._last_run[1 << (width - 1).bit_length()] = self._round
        if draft:
            self._last_run[self.DRAFT] = self._round

    def is_due(self, key: int) -> bool:
        return self._round - self._last_run.get(key, 0) >= _RETRY_AFTER


class Schedule:
    """Serves one answer. Its sums are in plain steps of the main model."""

    def __init__(self, retries: Retries) -> None:
        self._retries = retries
        self._written = 0
        self._balance = 0.0  # saved so far against plain decoding, with the stake
        self._saving = 0.0  # in this round: what the draft would save on each token
        self._unreviewed: Callable[[], float] | None = None  # gives the gain that it follows from
        self._saved = self._saved_over = 0.0  # the fading sum of that, over so many tokens
        self._probe_credit = 0.0
        self._recent_tokens = self._recent_steps = 0.0  # fading sums
        self._draft_ran = False
        self._dozed = 0  # rounds since the last decision

    def funds(self, drafted: bool = False) -> float:
        """What a round can afford to lose. One wide pass can lose more than a short answer wins."""
        return max(0.0, self._balance + _LONG_RUN * self._written) + _DRAFT_CREDIT * drafted

    @property
    def speed_up(self) -> float:
        """The going rate, in tokens a step, that a round has to beat."""
        # A bet that barely pays is a loss in half of all answers, so it waits for savings to cover it.
        least = 1 + _MARGIN * max(0.0, 1 - self.funds() / _SAFE)
        return max(least, (self._recent_tokens + 1) / (self._recent_steps + 1))

    def decide(self, plan: Plan, cost: DraftCost, forecast: Forecast, wanted: int | None) -> Decision:
        decision, self._dozed = self._decide(plan, cost, forecast, wanted), 0
        step = plan.prices.step
        idle = decision.activity is not Activity.DRAFTING and decision == Decision(decision.activity)
        if idle and cost.backlog > 1 and self._retry(Retries.DRAFT, cost.first / step, 1, cost.entry / step):
            return Decision(decision.activity, read=1)
        return decision

    def review(self) -> None:
        """Finish the sums that the round did not have to wait for."""
        if self._unreviewed:
            gain, self._unreviewed = max(0.0, self._unreviewed()), None
            self._saving = gain / (1 + gain)

    def retry_width(self, prices: Prices, rows: int) -> int:
        """A pass has `rows` of guesses and padding. More than that, when it is time to try a wider one."""
        wider = 1 << rows.bit_length() + 1 if rows else 2
        if wider > prices.most_guesses or not prices.can_pad:
            return rows
        price = (prices.steady(wider - 1) - prices.steady(rows)) / prices.step
        change = (prices.seconds(wider - 1) - prices.seconds(rows)) / prices.step - price
        return wider - 1 if self._retry(wider, price, wider - 1 - rows, change) else rows

    @property
    def retries_plain_step(self) -> bool:
        """Every gain is reckoned against it."""
        return self._balance > _CUSHION and self._retries.is_due(1)

    def expect(self, tokens: float, steps: float, reading: float, draft_ran: bool) -> None:
        """The round as planned. `reading` is paid once, and is no part of the going rate."""
        self._recent_tokens = self._recent_tokens * _RATE_MEMORY + tokens
        self._recent_steps = self._recent_steps * _RATE_MEMORY + steps
        self._balance -= steps + reading
        self._draft_ran = draft_ran

    def doze(self, lasting: float, once: float) -> None:
        """A plain step that was not planned, and what a change of width adds to it."""
        self.expect(1, 1 + lasting, once, False)
        self._dozed += 1

    def note(self, new: int, width: int) -> None:
        """The round's pass had `width` tokens, and added `new` ones."""
        self.review()
        self._written += new
        self._balance += new * (1 + _STAKE)
        self._saved = self._saved * _SAVING_MEMORY**new + self._saving * new
        self._saved_over = self._saved_over * _SAVING_MEMORY**new + new
        self._retries.ran(width, self._draft_ran)

    def _retry(self, key: int, price: float, rows: int, change: float = 0.0) -> bool:
        if not self._retries.is_due(key):
            return False
        # Whatever is believed, a row costs no more than a plain step.
        suspect = price > _SUSPECT * rows
        price = min(price, rows) + (0.0 if suspect else change)
        short = max(0.0, price - max(0.0, min(self._balance, _STAKE * self._written)))
        if short > (self._retries.grant if suspect else 0):
            return False
        self._retries.grant -= short
        return True

    def _decide(self, plan: Plan, cost: DraftCost, forecast: Forecast, wanted: int | None) -> Decision:
        prices, limit = plan.prices, min(plan.limit, cost.depth)

        def gain_of(forecast: Forecast, against: list[float], enough: float = math.inf) -> float:
            return prices.drafting_gain((), limit, prices.best_length(against)[1], forecast, cost, enough)

        if plan.has_likely_copy:
            prices.insure(plan.chances, self.funds())
        else:
            prices.insure(repeat(forecast.mean), self.funds(drafted=True))
        leaves_gain = plan.leaves_gain(forecast)
        # With savings and a draft that is in step, only the record needs the whole gain, and that can wait.
        in_step = cost.backlog <= 2 * PROBE_TOKENS and not (cost.skipped or cost.entry)
        routine = in_step and self._balance > _SAFE
        enough = _WORTHWHILE if plan.copies or routine else math.inf
        if (gain := gain_of(forecast, [], enough) + leaves_gain) < _WORTHWHILE:
            self._saving = 0.0
            if decision := self._confirming(plan, cost, forecast, wanted):
                return decision
            if plan.has_likely_copy:
                return Decision(Activity.COPIES_SUFFICE)
            dear = (
                Activity.DRAFT_TOO_SLOW
                if cost.first > _SLOW_DRAFT * prices.step
                else Activity.CHECK_TOO_COSTLY
            )
            prices.insure(repeat(_GOOD_DRAFT.mean), self.funds(drafted=True))
            if gain_of(_GOOD_DRAFT, [], _WORTH_PROBING) < _WORTH_PROBING:
                return Decision(dear)
            return self._probing(Activity.TOO_FEW_KEPT if forecast.mean < _POOR_DRAFT else dear, prices, cost)

        against = plan.chances
        if routine and (not against or gain_of(forecast, against, 0) + leaves_gain > 0):
            self._unreviewed = lambda: gain_of(forecast, against) + leaves_gain
            return Decision(Activity.DRAFTING)
        gain = gain_of(forecast, against) + leaves_gain if against else gain
        # Where copies do the work, the draft saves nothing, and still has to read what they wrote.
        self._saving = gain / (1 + gain) if gain > 0 else -cost.bulk / prices.step
        if gain <= 0 and not (plan.has_likely_copy and cost.backlog <= 2 * PROBE_TOKENS):
            return Decision(Activity.COPIES_SUFFICE)
        return self._catching_up(prices, cost, gain, wanted)

    def _confirming(
        self, plan: Plan, cost: DraftCost, forecast: Forecast, wanted: int | None
    ) -> Decision | None:
        """A draft that is too dear to guess token by token may still pay by judging many copies in a pass."""
        most = plan.prices.step * max(_READ_TO_CONFIRM, _CONFIRMING_SAVES * self._written)
        if cost.debt > most or not (ahead := plan.worth_reading(cost)):
            return None
        plan.prices.insure(repeat(CONFIRMED), self.funds())
        # Its time is a sure loss and its gain is not, so what the funds lack of that counts again.
        uncovered = max(0.0, (cost.debt + cost.first) / plan.prices.step - self.funds())
        if (gain := plan.confirming_gain(ahead, cost, forecast)) < _WORTHWHILE + _UNCOVERED * uncovered:
            return None
        self._saving = gain / (1 + sum(accumulate(plan.chances, mul)))
        # It has to know the passage, so it may skip nothing.
        return self._catching_up(plan.prices, cost._replace(skipped=None), gain, wanted)

    def _probing(self, activity: Activity, prices: Prices, cost: DraftCost) -> Decision:
        lean = cost.bulk / prices.step + _LEAN_PROBE_SHARE
        share = _PROBE_SHARE if self._balance > _CUSHION else min(_PROBE_SHARE, lean)
        earned = share * prices.step * (1 + self._dozed)
        self._probe_credit = min(self._probe_credit + earned, _slice_seconds(prices))
        funds = min(self._probe_credit, self._balance * prices.step)
        price = cost.debt + cost.first + cost.entry
        probe = cost.backlog > PROBE_TOKENS and price <= funds
        self._probe_credit -= probe * price
        return Decision(activity, probe=probe)

    def _catching_up(self, prices: Prices, cost: DraftCost, gain: float, wanted: int | None) -> Decision:
        step, to_come = prices.step, max(_LIKELY_TO_COME, self._written)
        to_come = to_come if wanted is None else min(to_come, wanted)
        saving = (self._saved + self._saving) / (self._saved_over + 1)
        affordable = max(self._balance, _STAKE * max(self._written, _SHORT_ANSWER)) + saving * _SURE_TO_COME
        allowed = step * min(affordable, saving * to_come)
        repaid = saving * min(to_come, _ENTRY_REPAID)
        if cost.entry > step * (max(0.0, self._balance - _CUSHION) + repaid):
            return Decision(Activity.CHECK_TOO_COSTLY)

        whole = cost.bulk * ((cost.skipped or 0) + _LEAST_RECENT + self._written) / step
        if cost.skipped and whole < min(self._balance - _CUSHION, min(saving, _WHOLE_TEXT_SAVES) * to_come):
            return Decision(Activity.DRAFT_READING, skip=0)
        if cost.backlog <= 2 * PROBE_TOKENS and self._written:
            return Decision(Activity.DRAFTING)
        skip, backlog, debt = None, cost.backlog, cost.debt
        if debt > max(allowed, gain / prices.rate, 0):
            recent = int(backlog * allowed / debt)
            if cost.skipped is None or recent < _LEAST_RECENT:
                return Decision(Activity.DRAFT_READ_TOO_COSTLY)
            if debt - allowed > max(_LEAST_SKIP * step, _LEAST_SKIP_SHARE * debt):
                skip, backlog, debt = backlog - recent, recent, allowed
        if debt <= _slice_seconds(prices) or backlog <= 2 * PROBE_TOKENS:
            return Decision(Activity.DRAFTING, skip=skip)
        count = max(_LEAST_SLICE_TOKENS, int(backlog * _slice_seconds(prices) / debt))
        return Decision(Activity.DRAFT_READING, min(backlog - 1 - PROBE_TOKENS, count), skip=skip)


def _slice_seconds(prices: Prices) -> float:
    return min(_SLICE_STEPS * prices.step, _LONGEST_SLICE_SECONDS)
