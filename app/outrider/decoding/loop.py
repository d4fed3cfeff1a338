"""The speculative loop: prefill, then propose, verify and rewind. Off is the same loop with no guesses."""

from collections.abc import Callable, Container, Iterator, Sequence

from outrider.decoding.model import Clock, Logits, Model, OnProgress, Pass, shared_length
from outrider.decoding.proposers.base import Proposer
from outrider.decoding.records import Activity, Proposal, Stop, Verified
from outrider.decoding.sampling import Sampler
from outrider.errors import OutriderError
from outrider.settings import MAX_GUESSES

# A cache that went back further than this catches up in a pass of its own, which no rejection can undo.
MAX_PENDING = 16


class Policy:
    """Proposes nothing. Subclasses serve one answer each."""

    activity = Activity.OFF
    proposers: Sequence[Proposer] = ()

    def propose(self, text: list[int], room: int, wanted: int | None) -> Proposal:
        """At most `room` rows of guesses and padding, for an answer with `wanted` tokens to go."""
        return Proposal(activity=self.activity)

    def learn(self, text: list[int], new: int, width: int, seconds: float) -> None:
        """A pass over `width` tokens took `seconds` and added `new` tokens to the text."""

    def meanwhile(self) -> None:
        """Do what the next proposal did not have to wait for."""
        for each in self.proposers:
            each.meanwhile()


class _AfterFailure(Policy):
    activity = Activity.DRAFT_FAILED


def speculate(
    main: Model,
    prompt: Sequence[int],
    sampler: Sampler,
    policy: Policy,
    end_tokens: Container[int],
    max_tokens: int | None,
    clock: Clock,
    on_progress: OnProgress | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[Verified]:
    """Yield the outcome of each pass of the main model. The last one says why the answer ended.

    Between rounds the cache holds a prefix of `text` and never its last token, whose logits we need.
    `meanwhile` is the caller's work for the time in which a card verifies.
    """
    text = list(prompt)
    limit = None if max_tokens is None else len(text) + max_tokens

    def show(start: int, kept: Sequence[int]) -> None:
        seen = Pass(start, text[start : start + len(kept)], None)
        for each in policy.proposers:
            each.observe(Pass(start, seen.tokens, main.hidden(each.taps, kept)) if each.taps else seen)

    def show_read(width: int) -> None:
        show(len(main.tokens) - width, range(width))

    def hint(logits: Logits | None) -> None:
        for each in policy.proposers:
            each.hint(logits)

    def while_verifying() -> None:
        meanwhile()
        policy.meanwhile()

    proposal, width, began = Proposal(activity=policy.activity), 0, clock()
    main.tap([layer for each in policy.proposers for layer in each.taps])
    cached = min(shared_length(main.tokens, text), len(text) - 1)
    main.rewind(min([cached, *(each.resume(cached) for each in policy.proposers)]))
    while_reading = policy.meanwhile if main.offloaded else None
    rows = main.read(text[len(main.tokens) :], on_progress, True, show_read, while_reading)[None]
    while True:
        seconds, known = clock() - began, len(text)
        accepted: list[int] = []
        stop: Stop | None = None
        node = -1
        # Every token is the main model's own pick. A guess only tells us that another row is valid too.
        while (token := sampler.pick(rows[node + 1], text)) not in end_tokens:
            text.append(token)
            if (node := proposal.child(node, token)) < 0:
                break
            accepted.append(node)
        else:
            stop = "end"
        if stop is None and len(text) == limit:
            stop = "length"
        elif stop is None and len(text) >= main.context_size:
            stop = "context"
        if width:
            pending = width - len(rows) + 1
            show(known - pending, [*range(pending), *[pending + node for node in accepted]])
            policy.learn(text, len(text) - known, width, seconds)
        if proposal.leaves:
            main.keep(accepted)
        main.rewind(len(text) - (stop != "end"))
        if stop or not main.offloaded:
            policy.meanwhile()
        yield Verified(text[known:], proposal, accepted, seconds, stop)
        if stop:
            return

        if len(text) - len(main.tokens) > MAX_PENDING:
            hint(main.read(text[len(main.tokens) : -1], on_progress, False, show_read))
        else:
            hint(rows[accepted[-1] + 1 if accepted else 0])
        room = min(MAX_GUESSES, main.context_size - len(text) - 1)
        known = len(text)
        try:
            proposal = policy.propose(text, room, None if limit is None else limit - known)
        except OutriderError:  # guesses only save time, so the answer can do without them
            del text[known:]
            policy = _AfterFailure()
            proposal = policy.propose(text, room, None)
        hint(None)
        extra = [*proposal.tokens, *text[-1:] * proposal.padding]
        batch = text[len(main.tokens) :] + extra
        width, began = len(batch), clock()
        if extra and width - 1 > main.free_rewind:
            main.checkpoint()
        filler = range(len(proposal.tokens) - 1, len(extra) - 1)
        parents = [*proposal.parents, *filler] if proposal.leaves else ()
        rows = main.decode(batch, len(extra) + 1, parents, while_verifying)
