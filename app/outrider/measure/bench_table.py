"""From the benchmark's runs to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from outrider.measure.bench import Run, Timing
from outrider.measure.ratios import Ratio, paired_ratio
from outrider.measure.wording import aligned

ALL = "all"


@dataclass(frozen=True, slots=True)
class Row:
    workload: str | None  # None is the geometric mean over them all
    contender: str
    against: str
    tokens_per_second: float
    speedup: Ratio  # after the prompt is read
    request_speedup: Ratio  # on the whole request
    total_seconds: float
    longest_stall_seconds: float


def rows(runs: Sequence[Run], against: str) -> list[Row]:
    """Each contender against one of them: for each workload, then over all."""
    workloads = list(dict.fromkeys(run.workload for run in runs))
    contenders = dict.fromkeys(run.contender for run in runs)
    return [
        _row(runs, workload, contender, against)
        for workload in (*workloads, None)
        for contender in contenders
    ]


def as_text(table: Sequence[Row]) -> str:
    lines = [
        ("workload", "mode", "against", "tok/s", "speed-up", "whole request", "seconds", "longest stall")
    ]
    for row in table:
        ratios = (
            ("", "", "") if row.contender == row.against else (row.against, row.speedup, row.request_speedup)
        )
        lines.append(
            (
                row.workload or ALL,
                row.contender,
                str(ratios[0]),
                f"{row.tokens_per_second:.1f}",
                str(ratios[1]),
                str(ratios[2]),
                f"{row.total_seconds:.1f}",
                f"{row.longest_stall_seconds:.2f} s",
            )
        )
    return aligned(lines)


def _speed(timing: Timing) -> float:
    return (timing.tokens - 1) / (timing.total_seconds - timing.first_token_seconds)


def _request_seconds(timing: Timing, tokens: int) -> float:
    """Answers may differ in length. This is the time that `tokens` would have taken at this pace."""
    return timing.first_token_seconds + (tokens - 1) / _speed(timing)


def _row(runs: Sequence[Run], workload: str | None, contender: str, against: str) -> Row:
    baseline = {(run.workload, run.repeat): run.timing for run in runs if run.contender == against}
    own = [run for run in runs if run.contender == contender and workload in (None, run.workload)]
    speeds, requests = [], []
    for repeat in {run.repeat for run in own}:
        pairs = [(run.timing, baseline[run.workload, repeat]) for run in own if run.repeat == repeat]
        speeds.append((geometric_mean(_speed(ours) / _speed(base) for ours, base in pairs), 1.0))
        gains = (base.total_seconds / _request_seconds(ours, base.tokens) for ours, base in pairs)
        requests.append((geometric_mean(gains), 1.0))
    return Row(
        workload,
        contender,
        against,
        geometric_mean(_speed(run.timing) for run in own),
        paired_ratio(speeds),
        paired_ratio(requests),
        fmean(run.timing.total_seconds for run in own) * len({run.workload for run in own}),
        max(run.timing.longest_stall_seconds for run in own),
    )
