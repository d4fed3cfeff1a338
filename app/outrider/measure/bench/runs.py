"""The benchmark: every contender answers every workload, interleaved, so that ratios can be paired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Protocol

from outrider import paths
from outrider.engine.client import Engine
from outrider.errors import InputError
from outrider.measure.harness import Harness
from outrider.measure.results.records import Task
from outrider.measure.runner import WARM_UP, Runner, task_of
from outrider.measure.workloads import Workload
from outrider.models.progress import Report
from outrider.prompting.message import Message, Prompt
from outrider.records import rate
from outrider.settings import Sampling, Speculation

ANSWER_TOKENS = 96
LONG_ANSWER_TOKENS = 500
_WARM_UP_TOKENS, _WAKE_UP_TOKENS = 16, 3
_LONG_REQUEST = "Rename the field `rate` to `nightly_price` in this file and print the whole file again."
_FOLLOW_UP = "Now explain in a few sentences how the total price of a booking is worked out."


@dataclass(frozen=True, slots=True)
class Timing:
    text: str
    tokens: int  # without the end marker
    first_token_seconds: float
    total_seconds: float
    longest_stall_seconds: float  # between tokens, after the first

    @property
    def tokens_per_second(self) -> float:
        return rate(self.tokens - 1, self.total_seconds - self.first_token_seconds) or 0.0


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def answer(self, prompt: Prompt, sampling: Sampling, max_tokens: int, fresh: bool) -> Timing:
        """A `fresh` answer may use nothing that earlier text left behind."""


@dataclass(frozen=True, slots=True)
class EngineContender:
    engine: Engine
    speculation: Speculation
    prefix: str = ""  # tells apart engines that are loaded differently

    @property
    def name(self) -> str:
        return f"{self.prefix}{self.speculation}"

    def answer(self, prompt: Prompt, sampling: Sampling, max_tokens: int, fresh: bool) -> Timing:
        answer = Runner(self.engine).answer(
            Task("", prompt, sampling, max_tokens), self.speculation, fresh=fresh
        )
        if answer.prompt.dropped_messages:
            raise InputError(
                f"A context of {answer.prompt.context:,} tokens cannot hold the conversation, so its start "
                "was left out and the timing would mislead. Give a larger context with -c."
            )
        times = [each.elapsed for each in answer.rounds]
        return Timing(answer.text, len(answer.tokens), times[0], times[-1], longest_gap(times))


def longest_gap(times: Sequence[float]) -> float:
    return max((later - earlier for earlier, later in pairwise(times)), default=0.0)


@dataclass(frozen=True, slots=True)
class BenchRun:
    workload: str
    contender: str
    repeat: int
    timing: Timing


@dataclass(frozen=True, slots=True)
class Bench:
    contenders: Sequence[Contender]
    sampling: Sampling
    repeats: int
    report: Report
    now: datetime
    thinking: bool = False
    read_once: bool = False  # the main model keeps each prompt between runs, and Auto what it has learnt

    def warm_up(self) -> None:
        for contender in self.contenders:
            self.report("Warming up", 0.0)
            contender.answer(WARM_UP.prompt, self.sampling, _WARM_UP_TOKENS, True)

    def run(self, workloads: Sequence[Workload], max_tokens: int) -> list[BenchRun]:
        return [_timed(*heat, fresh=not self.read_once) for heat in self._heats(workloads, max_tokens)]

    def run_long(self) -> list[BenchRun]:
        """An edit to a long source file, then a follow-up that reuses the caches."""
        source = paths.resource("long-edit.txt").read_text(encoding="utf-8")
        workload = Workload("long edit", f"```python\n{source}```\n\n{_LONG_REQUEST}", 0.0)
        runs: list[BenchRun] = []
        for contender, task, repeat in self._heats([workload], LONG_ANSWER_TOKENS):
            edit = _timed(contender, task, repeat, fresh=True)
            turns = (
                *task.prompt.messages,
                Message("assistant", edit.timing.text),
                Message("user", _FOLLOW_UP),
            )
            follow_up = Task("follow-up", replace(task.prompt, messages=turns), task.sampling, ANSWER_TOKENS)
            runs += [edit, _timed(contender, follow_up, repeat, fresh=False)]
        return runs

    def _heats(self, workloads: Sequence[Workload], tokens: int) -> Iterator[tuple[Contender, Task, int]]:
        base = Task("", Prompt((), thinking=self.thinking, now=self.now), self.sampling, tokens)
        harness = Harness(lambda progress: self.report("Measuring", progress.fraction))
        tasks = [task_of(each, base) for each in workloads]
        for contender, task, repeat in harness.heats(
            self.contenders, lambda each: each.name, tasks, self.repeats
        ):
            # The system may have paged out a contender's weights while the others ran.
            if self.read_once:  # one token leaves a draft's reading to the timed run
                contender.answer(task.prompt, self.sampling, 1, False)
            else:
                contender.answer(WARM_UP.prompt, self.sampling, _WAKE_UP_TOKENS, True)
            # Each repeat samples another text, so that one lucky story cannot decide a figure.
            seed = ((self.sampling.seed or 0) + repeat + 1) % 2**31
            yield contender, replace(task, sampling=replace(task.sampling, seed=seed)), repeat


def _timed(contender: Contender, task: Task, repeat: int, fresh: bool) -> BenchRun:
    timing = contender.answer(task.prompt, task.sampling, task.max_tokens or ANSWER_TOKENS, fresh)
    if timing.tokens < 2:
        raise InputError(f"The answer to '{task.name}' is too short to time (under two tokens).")
    return BenchRun(task.name, contender.name, repeat, timing)
