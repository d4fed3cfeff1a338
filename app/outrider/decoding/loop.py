"""The speculative loop. Off is the same loop with no guesses."""

from collections.abc import Callable, Iterator

from outrider.decoding.policy import Policy
from outrider.decoding.records import Activity, Verified
from outrider.decoding.sequence import TokenSequence
from outrider.errors import OutriderError


def speculate(sequence: TokenSequence, policy: Policy, deferred: Callable[[], None]) -> Iterator[Verified]:
    """Yield the outcome of each pass of the main model. The last one says why the answer ended.

    `deferred` is the caller's work that no guess waits for.
    """
    yield (verified := sequence.prefill(policy.activity))
    while not verified.stop:
        sequence.catch_up()
        try:
            proposal = policy.propose(sequence)
        except OutriderError:  # guesses only save time, so the answer can do without them
            sequence.drop_drafter()
            policy = Policy(Activity.DRAFT_FAILED)
            proposal = policy.propose(sequence)

        sequence.submit(proposal)
        deferred()  # a card is at work meanwhile
        policy.update(sequence, verified)
        logits = sequence.wait()

        tokens, path = sequence.accept(proposal, logits)
        yield (verified := sequence.commit(proposal, tokens, path))
