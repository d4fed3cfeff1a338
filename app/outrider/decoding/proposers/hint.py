"""What the main model's last row of logits says of a copy: it raises tokens that it is about to write."""

from bisect import bisect
from collections.abc import Iterable

from outrider.decoding.model import Logits
from outrider.decoding.planning.odds import CLUES, Clues

PLACES = ("first", "second")  # of a chain; further on, the row says nothing
_BELOW_PICK = (7, 10, 13, 16, 19)  # logits, as are the next two
_ABOVE_USUAL = (4, 7, 10, 13, 16, 20)
_LEADS = (-4, -2, 0, 2, 4, 7)
_SAMPLE = 32  # tokens, whose mean is the usual logit
_HINT, _RISE, _LEAD = ([CLUES[f"{place} {name}"] for place in PLACES] for name in ("hint", "rise", "lead"))


class Hint:
    def __init__(self, logits: Logits, picked: int) -> None:
        self._logit, self._picked = logits.item, logits.item(picked)
        stride = max(1, len(logits) // _SAMPLE)
        sample = logits[stride // 2 :: stride].tolist()
        self._usual = sum(sample) / len(sample)

    def favourites(self, tokens: Iterable[int]) -> list[int]:
        """The best two."""
        return sorted(set(tokens), key=self._logit)[:-3:-1]

    def clues(self, token: int, place: int, favourites: list[int]) -> Clues:
        logit = self._logit(token)
        clues = (
            _HINT[place][bisect(_BELOW_PICK, self._picked - logit)],
            _RISE[place][bisect(_ABOVE_USUAL, logit - self._usual)],
        )
        for rival in favourites:
            if rival != token:
                return *clues, _LEAD[place][bisect(_LEADS, logit - self._logit(rival))]
        return clues
