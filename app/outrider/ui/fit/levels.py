"""The colour of each verdict, as the name of a text role."""

from typing import Literal

from outrider.fit.advice.verdict import Verdict, Word
from outrider.models.library.pairing import Grade

Level = Literal["muted", "good", "warning", "danger"]

VERDICT_LEVELS: dict[Word, Level] = {
    "fits": "good",
    "tight": "warning",
    "main-only": "danger",
    "no": "danger",
}
PAIR_LEVELS: dict[Grade, Level] = {
    "good": "good",
    "note": "good",
    "text": "good",
    "too-large": "warning",
    "swapped": "warning",
    "unrelated": "danger",
}


def verdict_level(verdict: Verdict) -> Level:
    if verdict.mismatched:
        return "danger"
    return "muted" if verdict.unchecked else VERDICT_LEVELS[verdict.word]
