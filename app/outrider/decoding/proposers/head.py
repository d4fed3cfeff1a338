"""A trained head as proposer: hands it the main model's hidden rows, and times every pass."""

from typing import Self

from outrider.decoding.head import HeadState
from outrider.decoding.model import Logits, OnProgress, Pass
from outrider.decoding.planning.acceptance import RANKS, Candidate, ranked
from outrider.decoding.planning.prices import DraftCost
from outrider.decoding.planning.schedule import PROBE_TOKENS
from outrider.decoding.proposers.base import Setup
from outrider.decoding.proposers.timed import TimedProposer
from outrider.settings import HEAD_BATCH_TOKENS

_WIDEST_BEGINNING = 8  # entries; some heads work out logits for each of them
_LAST_PLACE = 7
_LEAST_RANKS = 3


class HeadProposer(TimedProposer):
    def __init__(self, state: HeadState, setup: Setup) -> None:
        super().__init__(state.costs, setup)
        self._state, self._head, self.taps = state, state.head, state.head.taps
        self._depth = min(self._head.depth, setup.fixed_length or self._head.depth)
        self._logits: Logits
        self._followed: int | None = None  # how many of this round's guesses the head has taken in
        self._first_guess: tuple[int, int] | None = None  # its position, and the token

    @classmethod
    def create(cls, setup: Setup) -> Self | None:
        return cls(setup.head, setup) if setup.head else None

    def resume(self, cached: int) -> int:
        needed = self._state.resume(self._setup.prompt)
        # One row is worth reading again. After a longer gap the head starts empty, and guesses less well.
        return needed if needed == cached - 1 else cached

    def observe(self, seen: Pass) -> None:
        state = self._state
        state.note(seen, self._setup.main.model.tokens)
        # Rows cannot be had later, so even a resting head takes them in, at the price of a long read.
        while state.unread > HEAD_BATCH_TOKENS:
            self._read(HEAD_BATCH_TOKENS)
        if len(state.text) <= len(self._setup.prompt):
            self.end_round()  # the prompt's time is no part of any round's
            self.meanwhile()

    def propose_along(self, text: list[int], known: int, ahead: list[int]) -> list[list[Candidate]]:
        head = self._head
        if self._followed is None:
            self._begin(text[known - 1])
        for token in text[known + (self._followed or 0) :]:
            began = self._setup.clock()
            self._logits = head.step(token)
            if not head.is_block:
                self._ran(1, len(text), began)
        self._followed = place = len(text) - known
        # The further along, the fewer runners-up have the odds to pay for a row.
        found = ranked(*self._setup.sampler.ranking(self._logits, text, max(RANKS - place, _LEAST_RANKS)))
        token, clues = found[0]
        if place:  # it now rests on the head's own rows, and is the less sure the further it is
            clue = "strayed place" if head.strayed else "head place", min(place, _LAST_PLACE)
            found[0] = Candidate(token, (*clues, clue))
        else:
            self._first_guess = known, token
        return [found]

    def cost(self, text: list[int]) -> DraftCost:
        state, costs, known = self._state, self._costs, len(text)
        self._followed = None
        if self._first_guess:
            position, token = self._first_guess
            state.tries += 1
            state.hits += text[position] == token
        self._first_guess = None
        load, unread = self._setup.main.costs.load, max(state.unread, 1) if self._head.has_entries else 1
        step = costs.seconds(1, known) * load
        debt = costs.seconds(unread, known) * load - step if unread > 1 else 0.0
        bulk = costs.seconds(HEAD_BATCH_TOKENS, known) * load / HEAD_BATCH_TOKENS * self._head.has_entries
        further = 0.0 if self._head.is_block else step
        # Auto tries a draft out on a backlog longer than a probe. A head has no use for text without rows.
        backlog = min(state.unread, PROBE_TOKENS)
        return DraftCost(step, further, further, backlog, max(debt, 0.0), bulk, self._most(known))

    def catch_up(self, text: list[int], count: int, on_progress: OnProgress | None = None) -> None:
        self._begin(text[-1])

    def _most(self, known: int) -> int:
        return min(self._depth, self._setup.main.model.context_size - known)

    def _read(self, count: int) -> None:
        position, began = len(self._state.text) - self._state.unread, self._setup.clock()
        self._state.read(count)
        if self._head.has_entries:
            self._ran(count, max(position, 0), began)

    def _begin(self, newest: int) -> None:
        state, began = self._state, self._setup.clock()
        width = max(state.unread, 1) if self._head.has_entries else 1
        if width > _WIDEST_BEGINNING:
            state.read(width - 1)
        self._logits = state.begin(newest, self._most(len(state.text) + 1))
        self._followed = 0
        self._ran(width, len(state.text), began)
