"""A smaller model as proposer: keeps its cache in step with the text, and times every pass."""

from typing import Self

import numpy as np

from outrider.decoding.model import Logits, OnProgress, Timed, shared_length
from outrider.decoding.planning.acceptance import RANKS, Candidate, ranked
from outrider.decoding.planning.prices import DraftCost
from outrider.decoding.proposers.base import Setup
from outrider.decoding.proposers.correction import WEIGHTS, Correction
from outrider.decoding.proposers.timed import TimedProposer
from outrider.settings import MAX_CHECK_ROWS

_STAND_IN = 0  # for an id that only the main model has
_ONE_PASS = 256  # tokens: a shorter backlog is read in the pass that guesses
_OPENING = 4  # tokens that are never skipped: attention rests on them
_USUAL_GUESSES = 3
_ALL_KEPT = 0.3  # of rounds, after which the draft has its last guess to read too


class DraftProposer(TimedProposer):
    def __init__(self, draft: Timed, setup: Setup) -> None:
        super().__init__(draft.costs, setup)
        self._model = draft.model
        self._shared_ids = min(draft.model.vocabulary_size, setup.main.model.vocabulary_size)
        self._shares_all = self._shared_ids == setup.main.model.vocabulary_size
        self._verified = 0  # this much of the cache is known to equal the text
        self._skipped = 0
        self._prices: tuple[float, float, float] | None = None  # worked out while a card verifies
        self._correction = Correction(self._shared_ids)
        # The draft goes back a token for its own row, which would cost a recurrent cache a replay.
        # A fixed length stays as Best draft predicts it, and as a server would run it.
        self._corrects = draft.model.free_rewind >= MAX_CHECK_ROWS and setup.fixed_length is None
        self._held = self._width_to_hold()

    @classmethod
    def create(cls, setup: Setup) -> Self | None:
        return cls(setup.draft, setup) if setup.draft else None

    def _width_to_hold(self) -> int:
        """One for every pass, or 0 where it is cheaper to begin some rounds with two tokens."""
        costs, model, guesses = self._costs, self._model, self._setup.fixed_length or _USUAL_GUESSES
        if not (model.offloaded and costs.change.is_dear and model.free_rewind >= MAX_CHECK_ROWS):
            return 0
        row, twos = costs.seconds(2, 0) / costs.seconds(1, 0) - 1, 1.0 if self._corrects else _ALL_KEPT
        extra_steps = [twos * (row + costs.change.round_trip), twos, guesses * row]
        return extra_steps.index(min(extra_steps))

    def hint(self, logits: Logits | None) -> None:
        if self._corrects:
            self._correction.start(logits)

    def propose_along(self, text: list[int], known: int, ahead: list[int]) -> list[list[Candidate]]:
        model, length = self._model, len(text)
        end, known = length - self._skipped, known - self._skipped  # as the cache counts
        correction, place = self._correction, end - known
        compares = correction.main is not None and not correction.is_ready and 0 <= place < len(WEIGHTS)
        back = place + 1 if compares else 0  # rows before the first that guesses
        model.rewind(end - 1 - back)  # an earlier call may have gone down another path
        ahead = ahead[: max(model.free_rewind, known - end)]
        if model.free_rewind == 0 and len(model.tokens) <= known < end:
            if len(model.tokens) < known:
                self.catch_up(text, known - len(model.tokens))
            model.checkpoint()
        if end + len(ahead) - len(model.tokens) > _ONE_PASS and end - 1 - back > len(model.tokens):
            self.catch_up(text, end - 1 - back - len(model.tokens))
        unread = self._slice(text, len(model.tokens), end) + self._translated(ahead)
        rows = self._decode(unread, back + len(ahead) + 1)
        found: list[list[Candidate]] = []
        if compares:
            correction.compare(rows[0])
        for row, token in enumerate([*ahead, _STAND_IN], back):
            ranking = self._setup.sampler.ranking(rows[row, : self._shared_ids], text, RANKS)
            found.append(ranked(*correction.applied(ranking, place + len(found))))
            text.append(token)
        del text[length:]
        return found

    def _decode(self, tokens: list[int], rows: int) -> Logits:
        """At the held width, by reading tokens again or in several passes, if that is cheaper."""
        model, held = self._model, self._held
        if not self._holds(len(tokens)) or (start := len(model.tokens) - -len(tokens) % held) < 0:
            return self._pass(tokens, rows)
        tokens = model.tokens[start:] + tokens
        model.rewind(start)
        if len(tokens) == held:
            return self._pass(tokens, held)[-rows:]
        passes = [self._pass(tokens[at : at + held], held).copy() for at in range(0, len(tokens), held)]
        return np.concatenate(passes)[-rows:]

    def _holds(self, count: int) -> bool:
        """Against one pass of that width, and the way back."""
        return self._held > 0 and count <= self._held * (1 + self._costs.change.round_trip)

    def _pass(self, tokens: list[int], rows: int) -> Logits:
        position, began = len(self._model.tokens), self._setup.clock()
        logits = self._model.decode(tokens, rows, (), self._correction.prepare)
        self._ran(len(tokens), position, began)
        return logits

    def cost(self, text: list[int]) -> DraftCost:
        held, known = self._model.tokens, len(text) - self._skipped
        start = min(self._verified, len(held))
        shared = start + shared_length(held[start:], self._slice(text, start, len(held)))
        self._model.rewind(min(shared, known - 1))
        self._verified = len(self._model.tokens)
        backlog = known - self._verified
        step, row, bulk = self._prices or self._priced(known)
        debt = self._seconds(backlog, self._verified) - step if backlog > 1 else 0.0
        first = 2 * step if self._held == 1 and self._corrects and backlog == 1 else step
        settled = not self._held or (self._holds(backlog) and self._streak.width == self._held)
        entry = 0.0 if settled else self._costs.change.round_trip * self._costs.seconds(1, 0)
        return DraftCost(
            first,
            step,
            row,
            backlog,
            debt,
            bulk,
            skipped=self._skipped,
            entry=entry,
            ahead=self._model.free_rewind,
        )

    def meanwhile(self) -> None:
        super().meanwhile()
        self._correction.remember()
        self._prices = self._priced(len(self._setup.main.model.tokens) - self._skipped)

    def _priced(self, position: int) -> tuple[float, float, float]:
        """A step, one more row in it, and each token of a long read."""
        step, eight, bulk = (self._seconds(width, position) for width in (1, 8, 128))
        return step, max(0.0, eight - step) / 7, bulk / 128

    def _seconds(self, width: int, position: int) -> float:
        # The main model runs every round, so it knows how busy the machine is even while the draft rests.
        costs, held = self._costs, self._held
        passes, width = (-(-width // held), held) if self._holds(width) else (1, width)
        return passes * costs.seconds(width, position) * self._setup.main.costs.load

    def catch_up(self, text: list[int], count: int, on_progress: OnProgress | None = None) -> None:
        position, began = len(self._model.tokens), self._setup.clock()
        tokens = self._slice(text, position, position + count)
        if self._holds(count):
            self._decode(tokens, 1)
        else:
            self._model.read(tokens, on_progress)
            self._ran(count, position, began)

    def skip(self, count: int) -> None:
        if count:
            self._skipped += count
        else:
            self._skipped = self._verified = 0

    def _slice(self, text: list[int], start: int, end: int) -> list[int]:
        """What belongs at these places of the cache."""
        skipped = self._skipped
        if start >= _OPENING:
            return self._translated(text[start + skipped : end + skipped])
        return self._translated(text[start : min(end, _OPENING)] + text[_OPENING + skipped : end + skipped])

    def _translated(self, tokens: list[int]) -> list[int]:
        if self._shares_all:
            return tokens
        return [token if token < self._shared_ids else _STAND_IN for token in tokens]
