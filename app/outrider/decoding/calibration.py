"""Warms a model up as it loads, and times it."""

from collections.abc import Iterable, Iterator
from statistics import median

from outrider.decoding.model import Clock, Model, OnProgress, Timed
from outrider.decoding.planning.costs import SETTLED, Change, CostCurve
from outrider.settings import MAX_CHECK_ROWS

# (width, rows) passes, the most telling first, and the seconds that they may take on a first load.
_FIRST_LESSON: dict[str, tuple[list[tuple[int, int]], float]] = {
    "main": ([(width, width) for width in (1, 4, 2, 8, 1, 3, 16, 5, 6, 12, 1, 7, 24, 32, 2, 4, 9, 20)], 2.2),
    "draft": ([(width, 1) for width in (1, 1, 2, 4, 1, 8, 32, 3, 16, 1, 96, 5, 6, 7, 9, 10, 11, 12)], 0.6),
}
_REFRESHER_SHARE = 0.2  # of that, to check a curve from an earlier load
_STALLS_ALLOWED = 8  # times the budget: kernels that compile now would otherwise do so in an answer
# A card has kernels for each width up to 8, and then for three sizes of tile. The last read prompts.
_KERNEL_WIDTHS = (3, 4, 5, 6, 7, 8, 16, 48, 160)
_WARM_UP_SECONDS = 0.5  # and as long again as compiling takes
_CHANGES = 3  # there and back
_SLOW_STEP_SECONDS = 0.08
_MISLED = 2.5  # times too slow


def warm_up(model: Model, role: str, clock: Clock, on_progress: OnProgress) -> None:
    """Pages the weights in, and has a card compile its kernels now and not in the middle of an answer."""

    def run(width: int) -> float:
        began = clock()
        model.decode([0] * width, width if role == "main" and width <= MAX_CHECK_ROWS else 1)
        model.rewind(0)
        return clock() - began

    widths = (2, 1, *_KERNEL_WIDTHS) if model.offloaded else (2, 1)
    steady, budget = 0.0, _WARM_UP_SECONDS
    for number, width in enumerate(widths):
        on_progress(number / len(widths))
        seconds = run(width)
        if width > 2:
            steady = seconds if seconds < 1.5 * steady else run(width)  # only a second pass can tell a stall
            if (budget := budget + max(0.0, seconds - steady) - steady) < 0:
                return


def learn_costs(
    model: Model, role: str, known: CostCurve | None, clock: Clock, on_progress: OnProgress = lambda _: None
) -> CostCurve:
    passes, budget = _FIRST_LESSON[role]
    curve = known or CostCurve()
    if known:
        passes, budget = passes[:4], budget * _REFRESHER_SHARE

    def reported() -> Iterator[tuple[int, int]]:
        for number, each in enumerate(passes):
            on_progress(number / len(passes))
            yield each

    if model.offloaded:
        _time_change(model, curve, clock)
    calibrate(model, curve, reported(), budget, clock)
    return curve


def retime_draft(draft: Timed, clock: Clock) -> None:
    """If it was timed in a stall. A resting draft runs too seldom to tell a change from a step."""
    if draft.costs.timed_step > _MISLED * draft.costs.seconds(1, 0):
        draft.model.rewind(0)
        _time_change(draft.model, draft.costs, clock)
        calibrate(draft.model, draft.costs, *_FIRST_LESSON["draft"], clock)


def _time_change(model: Model, curve: CostCurve, clock: Clock) -> None:
    runs: list[list[float]] = []
    for width in (1, 2) * _CHANGES:
        runs.append([_time_pass(model, len(runs), width, width, clock) for _ in range(SETTLED + 1)])
        if (step := min(map(min, runs[::2]))) > _SLOW_STEP_SECONDS:  # a change hardly counts
            extra = [0.0] * SETTLED
            break
    else:
        extra = [median(run[at] - run[-1] for run in runs) for at in range(SETTLED)]
    curve.expect_change(Change(*(max(0.0, each / step) for each in extra)))
    curve.timed_step = step  # last, so that a timing that Stop cuts short is made again


def _time_pass(model: Model, number: int, width: int, rows: int, clock: Clock) -> float:
    # Varied tokens, because a mixture of experts is cheaper when they all choose the same ones.
    tokens = [(7919 * (number + offset) + 300) % model.vocabulary_size for offset in range(width)]
    began = clock()
    model.decode(tokens, rows)
    seconds = clock() - began
    model.rewind(0)
    return seconds


def calibrate(
    model: Model, curve: CostCurve, passes: Iterable[tuple[int, int]], budget: float, clock: Clock
) -> None:
    """Time each (width, rows) pass that still fits the budget. Leaves the cache empty."""
    deadline, warm = clock() + budget * _STALLS_ALLOWED, set()
    for number, (width, rows) in enumerate(passes):
        # A width's first pass may compile kernels or page weights in, so it is made twice.
        repeats = max(1 if width in warm else 2, 1 + curve.change.passes)
        if number and (repeats * curve.seconds(width, 0) > budget or clock() > deadline):
            continue
        times = [_time_pass(model, number, width, rows, clock) for _ in range(repeats)]
        warm.add(width)
        curve.stalled(width, times[0], min(times) + curve.unsettled(0, 0))
        curve.observe(width, 0, min(times))
        budget -= repeats * min(times)
