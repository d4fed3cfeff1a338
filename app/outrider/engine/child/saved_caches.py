"""The caches of recent conversations, in host memory: coming back to one reads only what is new."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from outrider.decoding.model import shared_length
from outrider.decoding.planner.costs import CostCurve
from outrider.fit.estimate.plan import HOST_HEADROOM, saved_cache_limit
from outrider.hardware.device import HOST_ID
from outrider.hardware.host import host_device
from outrider.prompting.message import Message
from outrider.runtime.model import LlamaModel
from outrider.runtime.saved_state import SavedState
from outrider.units import MIB

clock = time.perf_counter

_MOST_SAVED = 64
_LEAST_TOKENS = 32
_COPIED_FOR_ONE_READ = 16  # a card reads a token in about the time that it takes to copy this many
_LEAST_TIMED = 16 * MIB  # a smaller copy times the link's latency, not its speed
_USER = "chat"  # whose prompts are measured with, too


@dataclass(frozen=True, slots=True)
class Conversation:
    owner: str
    messages: tuple[Message, ...]  # those of its last prompt

    def continues(self, earlier: "Conversation") -> bool:
        """Tokens cannot tell: templates rewrite the last answer, and short chats differ in very few."""
        start = self.messages[: len(earlier.messages)]
        return self.owner == earlier.owner and bool(start) and start == earlier.messages


@dataclass(eq=False, slots=True)
class _Saved:
    conversation: Conversation
    main: SavedState
    draft: SavedState | None

    @property
    def size(self) -> int:
        return self.main.size + (self.draft.size if self.draft else 0)


class SavedCaches:
    def __init__(
        self, main: LlamaModel, remote_costs: CostCurve | None = None, limit: int | None = None
    ) -> None:
        """With the main model's `remote_costs`, nothing is saved that is read sooner than it is copied."""
        self._main, self._remote_costs, self._fixed_limit = main, remote_costs, limit
        self._draft: LlamaModel | None = None
        self._saved: list[_Saved] = []  # the most recent last
        self._live: Conversation | None = None  # None when what the models hold needs no saving
        self._holder = _USER  # the owner of what they hold, saved or not
        self._bytes_per_second = 0.0

    @property
    def size(self) -> int:
        return sum(each.size for each in self._saved)

    def use_draft(self, draft: LlamaModel | None) -> None:
        self._draft = draft
        for each in self._saved:
            each.draft = None

    def set_aside(self) -> None:
        """Call this before using the models for something that is no conversation."""
        if len(self._main.tokens) >= _LEAST_TOKENS:
            self._save()
        self._live, self._holder = None, _USER

    def turn_to(self, conversation: Conversation, prompt: Sequence[int], typing: bool = False) -> None:
        """Put the longest known start of the prompt in the models. While `typing`, none will be answered.

        Only its owner's caches count, or the number of cached tokens would spell out another's text.
        """
        is_own = self._holder == conversation.owner
        live, reusable = self._main.tokens, self._main.reusable(prompt) if is_own else 0
        own = [each for each in reversed(self._saved) if each.conversation.owner == conversation.owner]
        best = max(own, key=lambda each: each.main.reusable(prompt), default=None)
        if best and not _worth_copying(best.main.reusable(prompt) - reusable, best.main.tokens):
            best = None
        if best:
            self._saved.remove(best)
        if _is_left(self._live, live, reusable, conversation):
            self._save(best.size if best else 0)
            self._live = None
        if not is_own:
            for model in filter(None, (self._main, self._draft)):
                model.rewind(0)
            self._live, self._holder = None, conversation.owner
        if best:
            self._restore(best, prompt)
            self._live = best.conversation
            # Another conversation may only borrow its start, such as a long system prompt.
            if _is_left(best.conversation, best.main.tokens, best.main.reusable(prompt), conversation):
                self._keep(best)
                self._live = None
        if not typing:
            self._live = conversation

    def _save(self, on_its_way_out: int = 0) -> None:
        main, draft = self._main, self._draft
        if self._live is None:
            return
        limit, size = self._limit(self.size + on_its_way_out), main.state_size()
        if size > limit or self._is_read_sooner(size):
            return
        # A draft that sat out may still hold another conversation.
        is_in_step = draft and shared_length(draft.tokens, main.tokens) >= _LEAST_TOKENS
        if draft and is_in_step and (with_draft := size + draft.state_size()) <= limit:
            size = with_draft
        else:
            draft = None
        self._saved = [each for each in self._saved if not self._live.continues(each.conversation)]
        self._make_room(limit, size, self._live.owner)
        with suppress(MemoryError):
            began = clock()
            if state := main.save():
                if state.size >= _LEAST_TIMED:
                    speed = state.size / (clock() - began)
                    self._bytes_per_second = max(self._bytes_per_second, speed)
                self._saved.append(_Saved(self._live, state, draft.save() if draft else None))

    def _keep(self, saved: _Saved) -> None:
        if saved.size <= (limit := self._limit(self.size + saved.size)):
            self._make_room(limit, saved.size, saved.conversation.owner)
            self._saved.append(saved)

    def _restore(self, saved: _Saved, prompt: Sequence[int]) -> None:
        self._main.restore(saved.main)
        draft, state = self._draft, saved.draft
        if draft and state and state.reusable(prompt) > draft.reusable(prompt):
            draft.restore(state)

    def _limit(self, held: int) -> int:
        """Fit's rule, on the memory that is spare now. Mapped weights pass for available, but are needed."""
        if self._fixed_limit is not None:
            return self._fixed_limit
        host = host_device()
        places = [each for model in (self._main, self._draft) if model for each in model.placements]
        weights = round(MIB * sum(each.weights_mib for each in places if each.device_id == HOST_ID))
        return saved_cache_limit(host, host.free_bytes + held - weights - HOST_HEADROOM)

    def _make_room(self, limit: int, size: int, owner: str) -> None:
        """Whoever keeps the most loses their oldest, so a busy API client cannot push the chats out."""
        while self._saved and (self.size + size > limit or len(self._saved) >= _MOST_SAVED):
            by_size = self.size + size > limit
            shares = Counter({owner: size if by_size else 1})
            for each in self._saved:
                shares[each.conversation.owner] += each.size if by_size else 1
            self._saved.remove(max(self._saved, key=lambda each: shares[each.conversation.owner]))

    def _is_read_sooner(self, size: int) -> bool:
        if not (self._remote_costs and self._bytes_per_second):
            return False
        return self._remote_costs.seconds(len(self._main.tokens)) < 2 * size / self._bytes_per_second


def _is_left(held: Conversation | None, tokens: Sequence[int], reusable: int, new: Conversation) -> bool:
    """Whether going on to `new` loses enough of another conversation to be worth a copy."""
    return held is not None and not new.continues(held) and _worth_copying(len(tokens) - reusable, tokens)


def _worth_copying(spared: int, tokens: Sequence[int]) -> bool:
    return spared >= max(_LEAST_TOKENS, len(tokens) // _COPIED_FOR_ONE_READ)
