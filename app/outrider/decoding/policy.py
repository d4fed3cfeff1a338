"""What to verify in each round: nothing, or a fixed number of the draft's guesses. Auto is in planner/."""

from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.model import OnProgress
from outrider.decoding.records import Activity, Origin, Proposal, Verified
from outrider.decoding.sequence import TokenSequence
from outrider.settings import MAX_CHECK_ROWS


class Policy:
    """Proposes nothing. An instance serves one answer."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity

    def propose(self, sequence: TokenSequence) -> Proposal:
        return Proposal(activity=self.activity)

    def update(self, sequence: TokenSequence, previous: Verified) -> None:
        """Learn from the round before the one that is being verified."""


class Fixed(Policy):
    def __init__(self, draft: TimedDrafter, length: int, on_progress: OnProgress) -> None:
        super().__init__(Activity.FIXED)
        self._draft, self._length, self._on_progress = draft, length, on_progress

    def propose(self, sequence: TokenSequence) -> Proposal:
        draft, text, known = self._draft, sequence.text, len(sequence.text)
        length = min(self._length, draft.drafter.depth, sequence.room, sequence.wanted - 1)
        if length and (backlog := draft.backlog(text)) > MAX_CHECK_ROWS:
            draft.prefill(text, known, backlog - 1, self._on_progress)
        try:
            for _ in range(length):
                text.append(draft.propose(text, known)[0].token)
            tokens = text[known:]
        finally:
            del text[known:]
        parents, origins = range(-1, length - 1), (Origin.DRAFT,) * length
        return Proposal(tokens, parents, origins, 0, draft.take_seconds(), self.activity, self.activity)

    def update(self, sequence: TokenSequence, previous: Verified) -> None:
        self._draft.update()
