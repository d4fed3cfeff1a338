"""Ratios of paired measurements. Pairs are taken back to back, so the machine's slow spells cancel."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

# Student's t for a two-sided 95% interval, by degrees of freedom.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True, slots=True)
class Ratio:
    """A geometric mean and its 95% interval. A single pair has no interval."""

    value: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.2f}-{self.high:.2f})"
        return f"{self.value:.2f}x{interval}"


def paired_ratio(pairs: Iterable[tuple[float, float]]) -> Ratio:
    """Each pair is (numerator, denominator), both above zero."""
    logs = [math.log(numerator / denominator) for numerator, denominator in pairs]
    mean, freedom = statistics.fmean(logs), len(logs) - 1
    if not freedom:
        return Ratio(math.exp(mean), None, None)
    t = _T_95[freedom - 1] if freedom <= len(_T_95) else 1.96 + 2.6 / freedom
    margin = t * statistics.stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))
