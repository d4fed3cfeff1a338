"""From the benchmark's runs to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from outrider.measure.bench.runs import BenchRun, Timing
from outrider.measure.results.ratios import Ratio, paired_ratio
from outrider.measure.results.wording import aligned

ALL = "all"


@dataclass(frozen=True, slots=True)
class BenchRow:
    workload: str | None  # None is the geometric mean over them all
    contender: str
    against: str
    tokens_per_second: float
    speedup: Ratio  # after the prompt is read
    request_speedup: Ratio  # on the whole request
    total_seconds: float
    longest_stall_seconds: float
    # The speeds that the two ratios are made of. Those of a whole request count the prompt's time.
    against_tokens_per_second: float = 0.0
    request_tokens_per_second: float = 0.0
    against_request_tokens_per_second: float = 0.0


@dataclass(frozen=True, slots=True)
class Best:
    """One of our modes against whichever of a peer's settings does best, over all workloads."""

    peer: str
    answer: BenchRow
    request: BenchRow


def rows(runs: Sequence[BenchRun], against: str) -> list[BenchRow]:
    """Each contender against one of them: for each workload, then over all."""
    workloads = list(dict.fromkeys(run.workload for run in runs))
    contenders = dict.fromkeys(run.contender for run in runs)
    return [
        _row(runs, workload, contender, against)
        for workload in (*workloads, None)
        for contender in contenders
    ]


def against_peer(runs: Sequence[BenchRun], modes: Sequence[str], settings: Sequence[str]) -> list[BenchRow]:
    """Over all workloads. Off meets only the settings that make no guesses either."""
    return [
        _row(runs, None, mode, setting)
        for setting in settings
        for mode in modes
        if mode != "off" or "off" in setting.split()
    ]


def against_copies(runs: Sequence[BenchRun], modes: Sequence[str]) -> list[BenchRow]:
    """What a draft adds to copies alone, if those ran."""
    drafting = [mode for mode in modes if mode not in ("off", "copy")]
    return [row for row in rows(runs, "copy") if row.contender in drafting] if "copy" in modes else []


def other_texts(runs: Sequence[BenchRun], modes: Sequence[str]) -> list[BenchRun]:
    """The runs of our modes whose text is not off's."""
    plain = {(run.workload, run.repeat): run.timing.text for run in runs if run.contender == "off"}
    return [
        run for run in runs if run.contender in modes and run.timing.text != plain[run.workload, run.repeat]
    ]


def against_best(peer: str, versus: Sequence[BenchRow]) -> list[Best]:
    """From the rows of `against_peer`. The best setting is the one that we lead least."""
    by_mode = {row.contender: [each for each in versus if each.contender == row.contender] for row in versus}
    return [
        Best(
            peer,
            min(own, key=lambda row: row.speedup.value),
            min(own, key=lambda row: row.request_speedup.value),
        )
        for own in by_mode.values()
    ]


def as_text(table: Sequence[BenchRow]) -> str:
    lines = [["workload", "mode", "against", "tok/s", "speed-up", "tok/s with prompt", "whole request"]]
    lines[0] += ["seconds", "longest stall"]
    for row in table:
        alone = [f"{row.tokens_per_second:.1f}", "", f"{row.request_tokens_per_second:.1f}", ""]
        figures = (
            ["", *alone] if row.contender == row.against else [row.against, *_answer(row), *_request(row)]
        )
        times = f"{row.total_seconds:.1f}", f"{row.longest_stall_seconds:.2f} s"
        lines.append([row.workload or ALL, row.contender, *figures, *times])
    return aligned(lines)


def best_as_text(table: Sequence[Best]) -> str:
    lines = [["mode", "against the best of", "in", "its setting", "tok/s", "ratio"]]
    for best in table:
        for what, row, cells in (
            ("answer speed", best.answer, _answer),
            ("whole request", best.request, _request),
        ):
            lines.append([row.contender, best.peer, what, row.against, *cells(row)])
    return aligned(lines)


def _answer(row: BenchRow) -> tuple[str, str]:
    return f"{row.tokens_per_second:.1f} : {row.against_tokens_per_second:.1f}", str(row.speedup)


def _request(row: BenchRow) -> tuple[str, str]:
    speeds = f"{row.request_tokens_per_second:.1f} : {row.against_request_tokens_per_second:.1f}"
    return speeds, str(row.request_speedup)


def _request_speed(timing: Timing, tokens: int) -> float:
    """Answers may differ in length. This is for a request that had written `tokens` at this one's pace."""
    return tokens / (timing.first_token_seconds + (tokens - 1) / timing.tokens_per_second)


def _row(runs: Sequence[BenchRun], workload: str | None, contender: str, against: str) -> BenchRow:
    baseline = {(run.workload, run.repeat): run.timing for run in runs if run.contender == against}
    own = [run for run in runs if run.contender == contender and workload in (None, run.workload)]
    by_repeat: dict[int, list[tuple[float, ...]]] = {}
    for run in own:
        base = baseline[run.workload, run.repeat]
        speeds = run.timing.tokens_per_second, base.tokens_per_second
        whole = _request_speed(run.timing, base.tokens), _request_speed(base, base.tokens)
        by_repeat.setdefault(run.repeat, []).append((*speeds, *whole))
    means = [map(geometric_mean, zip(*each, strict=True)) for each in by_repeat.values()]
    ours, theirs, ours_whole, theirs_whole = zip(*means, strict=True)
    return BenchRow(
        workload,
        contender,
        against,
        geometric_mean(ours),
        paired_ratio(zip(ours, theirs, strict=True)),
        paired_ratio(zip(ours_whole, theirs_whole, strict=True)),
        fmean(run.timing.total_seconds for run in own) * len({run.workload for run in own}),
        max(run.timing.longest_stall_seconds for run in own),
        *map(geometric_mean, (theirs, ours_whole, theirs_whole)),
    )
