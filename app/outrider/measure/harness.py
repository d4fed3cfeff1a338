"""The loop under every measurement: contenders x workloads x repeats, with one progress bar and one Stop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from outrider.errors import CancelledError
from outrider.measure.results.records import Task
from outrider.records import Progress

Item = TypeVar("Item")


def turns(contenders: Sequence[Item], workloads: int, repeats: int) -> list[tuple[Item, int, int]]:
    """The order turns round each time, so that a machine that warms or tires favours no contender."""
    return [
        (contender, workload, repeat)
        for repeat in range(repeats)
        for workload in range(workloads)
        for contender in contenders[:: -1 if (repeat + workload) % 2 else 1]
    ]


class Harness:
    """`report` hears `Progress` for the whole measurement, and whatever else that chooses to tell."""

    def __init__(
        self, report: Callable[[Any], object], cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        self.report = report
        self._cancelled = cancelled
        self._label, self._start, self._span = "", 0.0, 1.0

    def heats(
        self, contenders: Sequence[Item], name: Callable[[Item], str], tasks: Sequence[Task], repeats: int = 1
    ) -> Iterator[tuple[Item, Task, int]]:
        """Who is to answer what, in which repeat. The caller's loop does the timed run."""

        def label(turn: tuple[Item, int, int]) -> str:
            return name(turn[0]) + f", run {turn[2] + 1} of {repeats}" * (repeats > 1)

        for contender, workload, repeat in self.each(turns(contenders, len(tasks), repeats), label):
            self.check()
            yield contender, tasks[workload], repeat

    def each(self, items: Sequence[Item], label: Callable[[Item], str]) -> Iterator[Item]:
        """Each item gets an equal part of the progress."""
        for number, item in enumerate(items):
            with self.part(label(item), number / len(items), (number + 1) / len(items)):
                yield item

    @contextmanager
    def part(self, label: str, start: float, end: float) -> Iterator[None]:
        """What happens inside fills this stretch of the enclosing part's progress."""
        outer = self._label, self._start, self._span
        self._label = ": ".join(filter(None, (self._label, label)))
        self._start, self._span = self._start + start * self._span, (end - start) * self._span
        try:
            self._advance(0)
            yield
        finally:
            self._label, self._start, self._span = outer

    def check(self) -> None:
        if self._cancelled():
            raise CancelledError

    def _advance(self, fraction: float) -> None:
        self.report(Progress(self._label, self._start + fraction * self._span))
