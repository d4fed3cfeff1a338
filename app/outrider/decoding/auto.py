"""Auto: asks the proposers for what planning finds worth its time, and tells planning how it went."""

from collections.abc import Callable, Container, Sequence
from functools import partial

from outrider.decoding.copying import Copies, Found
from outrider.decoding.loop import Policy
from outrider.decoding.model import Timed
from outrider.decoding.planning.acceptance import Acceptance, Scored
from outrider.decoding.planning.doze import Doze
from outrider.decoding.planning.holding import Holding
from outrider.decoding.planning.odds import Odds
from outrider.decoding.planning.plan import HOPELESS, Branch, Plan
from outrider.decoding.planning.prices import DraftCost, Prices, Tariff
from outrider.decoding.planning.schedule import PROBE_TOKENS, Retries, Schedule
from outrider.decoding.proposers.base import ModelProposer, Proposer
from outrider.decoding.records import Activity, Origin, Proposal

_WORTH_FOLLOWING = 0.2  # a guess with better odds is carried on by copies
_FORGETTING = 0.003  # per token that the draft sits out


class Auto(Policy):
    def __init__(
        self,
        main: Timed,
        proposers: Sequence[Proposer],
        odds: Odds,
        retries: Retries,
        end_tokens: Container[int],
    ) -> None:
        self._end_tokens = end_tokens
        self.proposers, self._main, self._retries = proposers, main, retries
        copiers = [each for each in proposers if not isinstance(each, ModelProposer)]
        self._copies = Copies(copiers, odds, end_tokens)
        self._draft = next((each for each in proposers if isinstance(each, ModelProposer)), None)
        self.activity = Activity.DRAFTING if self._draft else Activity.NOTHING_TO_COPY
        self._acceptance, self._schedule = Acceptance(odds), Schedule(retries)
        self._useless: bool | None = False if retries.draft_is_proven else None
        self._holding, self._doze = Holding(), Doze()
        self._draft_cost: DraftCost | None = None
        self._lessons: list[Callable[[], None]] = []

    def propose(self, text: list[int], room: int, wanted: int | None) -> Proposal:
        if self._doze.rounds:
            self._doze.rounds -= 1
            self._lessons.append(partial(self._look_for_copies, text, room))
        else:
            self._proposal = self._planned(text, room, wanted)
        return self._proposal

    def _look_for_copies(self, text: list[int], room: int) -> None:
        """While the card makes a step that was not planned. If copies would have paid, the next round is."""
        self._schedule.doze(*self._holding.take(1))
        self._position = len(text)
        chances = [each.chance for each in self._copies.follow(text, len(text), 1.0, room)]
        if chances and self._prices(self._holding.tariff, text, room).best_length(chances)[0]:
            self._doze.wake()

    def _planned(self, text: list[int], room: int, wanted: int | None) -> Proposal:
        self._plan = plan = self._start(text, 0 if self._schedule.retries_plain_step else room, wanted)
        draft_seconds, drafting, reading = self._run_draft(text, room, wanted)
        prices = plan.prices
        prices.insure(plan.chances, self._schedule.funds(drafted=bool(plan.weighed)))
        guesses, parents, leaves, expected = plan.tree(self._branches(text))
        rows = len(guesses) + prices.padding(len(guesses))

        pending = len(text) - len(self._main.model.tokens)
        steps = (prices.steady(rows) + drafting) / prices.step
        padding = self._schedule.retry_width(prices, rows) - len(guesses)
        lasting, once = self._holding.take(pending + len(guesses) + padding)
        self._schedule.expect(1 + expected, steps + lasting, reading / prices.step + once, draft_seconds > 0)
        idle = pending == 1 and not (guesses or padding or draft_seconds or plan.chain)
        self._doze.planned(idle and self._main.model.offloaded and plan.limit > 0, prices.step)
        tokens, origins = [each.token for each in guesses], tuple([each.origin for each in guesses])
        only_copies = len(tokens) > 1 and Origin.DRAFT not in origins
        activity = (
            Activity.COPYING if only_copies or self.activity is Activity.COPIES_SUFFICE else self.activity
        )
        draft_activity = self.activity if self._draft else None
        return Proposal(tokens, parents, origins, padding, draft_seconds, activity, draft_activity, leaves)

    def learn(self, text: list[int], new: int, width: int, seconds: float) -> None:
        start = len(text) - new
        self._schedule.note(new, width)
        self._lessons += [
            partial(self._learn_cost, width, start, seconds, self._holding.run),
            partial(self._learn_odds, self._plan, text[start:], self._copies.end_round()),
        ]

    def meanwhile(self) -> None:
        while self._lessons:
            self._lessons.pop(0)()
        self._schedule.review()
        if self._holding.home and not self._doze.rounds:
            self._reprice()
        super().meanwhile()

    def _reprice(self) -> None:
        costs, model = self._main.costs, self._main.model
        self._holding.reprice(costs.prices(self._position).tolist(), costs.change, model.offloaded)
        if self._draft_cost and not self._useless:
            self._holding.aim(self._acceptance.forecast, self._draft_cost, model.branches, model.free_rewind)

    def _learn_cost(self, width: int, position: int, seconds: float, run: int) -> None:
        costs = self._main.costs
        expected = costs.seconds(width, position) + costs.unsettled(run, position)
        if not costs.stalled(width, seconds, expected) and costs.observe(width, position, seconds, run):
            self._retries.doubt_all()

    def _learn_odds(self, plan: Plan, tokens: list[int], copies: Found) -> None:
        for place, token in enumerate(tokens):
            for copy in copies.get(tuple(tokens[:place]), ()):
                self._acceptance.odds.learn(copy.clues, copy.token == token)
        # Guesses that were trimmed off can be scored too, as far as the chain before them held.
        for place, (guess, token) in enumerate(zip(plan.chain, tokens, strict=False)):
            if weighed := plan.weighed.get(place):
                self._acceptance.learn(weighed, token)
            if guess.token != token:
                break
        if self._draft and not plan.weighed:
            self._acceptance.relax(_FORGETTING * len(tokens))
        if self._draft:
            self._acceptance.refresh()

    def _start(self, text: list[int], room: int, wanted: int | None) -> Plan:
        model, known = self._main.model, len(text)
        self._position = known
        limit = room if wanted is None else min(room, wanted - 1)
        self._draft_cost = self._draft.cost(text) if self._draft and limit else None
        if not self._holding.home:
            self._reprice()
        copies = self._copies.follow(text, known, 1.0, limit)
        prices = self._prices(self._holding.outlook if self._draft_cost else self._holding.tariff, text, room)
        plan = Plan(prices, min(limit, prices.most_guesses), model.branches)
        plan.copies = copies[: plan.limit]
        return plan

    def _prices(self, tariff: Tariff, text: list[int], room: int) -> Prices:
        model = self._main.model
        pending = max(1, len(text) - len(model.tokens))  # during a pass, it holds them all
        return Prices(tariff, self._schedule.speed_up, pending, room, model.free_rewind)

    def _run_draft(self, text: list[int], room: int, wanted: int | None) -> tuple[float, float, float]:
        """Seconds: all that it took, then what guessing and what catching up should have."""
        if not (draft := self._draft) or not (cost := self._draft_cost) or not self._plan.limit:
            return 0.0, 0.0, 0.0
        known = len(text)
        self.activity = self._prepare(draft, text, cost, wanted)
        if self._holding.holds:
            self._holding.settle(self.activity)
            self._plan.prices = self._prices(self._holding.tariff, text, room)
        if self.activity is Activity.DRAFTING:
            self._ask(draft, text, cost)
            del text[known:]
            self.activity = Activity.DRAFTING if self._plan.weighed else Activity.COPIES_SUFFICE
        seconds = draft.end_round()
        drafting = (
            min(seconds, cost.first + (len(self._plan.weighed) - 1) * cost.further)
            if self._plan.weighed
            else 0.0
        )
        return seconds, drafting, min(seconds - drafting, cost.debt + cost.first + cost.entry)

    def _branches(self, text: list[int]) -> list[Branch]:
        plan, known = self._plan, len(text)
        for place, survival, guesses in (branches := plan.rivals(self._end_tokens)):
            if survival > _WORTH_FOLLOWING:
                text += [each.token for each in plan.chain[:place] + guesses]
                guesses += self._copies.follow(text, known, survival, plan.limit)
                del text[known:]
        return branches

    def _prepare(
        self, draft: ModelProposer, text: list[int], cost: DraftCost, wanted: int | None
    ) -> Activity:
        if self._useless:
            return Activity.TOO_FEW_KEPT
        activity, read, probe, skip = self._schedule.decide(
            self._plan,
            cost._replace(entry=cost.entry + entry) if (entry := self._holding.entry) else cost,
            self._acceptance.forecast,
            wanted,
        )
        if skip is not None:
            draft.skip(skip)
            self._acceptance.draft_skipped = skip > 0
        if read:
            draft.catch_up(text, read)
        first = activity is Activity.DRAFTING and self._useless is None
        if probe or (first and cost.backlog > PROBE_TOKENS):
            tail = text[-PROBE_TOKENS:]
            tried = list(
                zip(draft.propose_along(text[:-PROBE_TOKENS], len(text), tail[:-1]), tail, strict=False)
            )
            for drafted, token in tried if probe else ():
                self._acceptance.learn(self._acceptance.weigh(drafted, None), token)
            # A draft that misses has the true token among its runners-up. One that never does is noise.
            if first and not any(each.token == token for drafted, token in tried for each in drafted):
                self._useless = True
                return Activity.TOO_FEW_KEPT
            self._retries.draft_is_proven |= first
        self._useless = False if first else self._useless
        return activity

    def _ask(self, draft: ModelProposer, text: list[int], cost: DraftCost) -> None:
        """Extend the chain, and `text` with it, for as long as the draft is worth its time."""
        plan, known, far = self._plan, len(text), cost.ahead > 0
        while len(plan.chain) < plan.limit and plan.survival > HOPELESS:
            ahead = plan.worth_reading(cost)
            if plan.is_worth_asking(ahead, cost, self._acceptance.forecast):
                for drafted in draft.propose_along(text, known, [each.token for each in ahead]):
                    copy = plan.copies[0] if plan.copies else None
                    weighed = self._acceptance.weigh(drafted, copy, plan.least_rival)
                    plan.weighed[len(plan.chain)] = weighed
                    if not (guess := self._likeliest(weighed)):
                        plan.copies = []
                        return
                    self._add(text, guess, far)
                    if not copy or copy.token != text[-1]:
                        break
            elif plan.has_likely_copy:
                for copy in ahead or plan.copies[:1]:
                    self._add(text, copy, far)
            else:
                break
        if plan.copies and not far:
            plan.copies = self._copies.follow(text, known, plan.survival, plan.limit)

    def _likeliest(self, weighed: list[Scored]) -> Scored | None:
        """An end needs no row: nothing follows it."""
        best, chance = None, -1.0
        for each in weighed:
            if each.chance > chance and each.token not in self._end_tokens:
                best, chance = each, each.chance
        return best

    def _add(self, text: list[int], guess: Scored, far: bool) -> None:
        """Unless the draft reads copies `far` ahead, only the next one matters for now."""
        plan = self._plan
        text.append(guess.token)
        plan.add(guess)
        if not plan.copies and plan.survival > _WORTH_FOLLOWING:
            limit = plan.limit if far else min(plan.limit, len(plan.chain) + 1)
            plan.copies = self._copies.follow(text, len(text) - len(plan.chain), plan.survival, limit)
