"""The harness with an engine to ask, and the tasks that it is given."""

import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from outrider import __version__
from outrider.engine.client import Engine
from outrider.engine.requests import CountPrompt, DescribeBuild, Generate, Request, Result
from outrider.errors import InputError
from outrider.hardware.device import HOST_ID
from outrider.measure.harness import Harness
from outrider.measure.results.records import Setup, Task
from outrider.measure.workloads import Workload
from outrider.models.gguf.info import inspect_draft_of, inspect_model
from outrider.prompting.message import Message, Prompt
from outrider.records import Answer, Loaded, Progress, Round
from outrider.settings import Sampling, Speculation

_COUNTING = Prompt((Message("user", "Count from one to twenty."),), thinking=False)
WARM_UP = Task("warm-up", _COUNTING, Sampling(0, seed=0), 8)
_USUAL_ANSWER = 256  # tokens; only moves the progress bar


class Runner(Harness):
    def __init__(
        self,
        engine: Engine,
        report: Callable[[Any], object] = lambda _: None,
        cancelled: Callable[[], bool] = lambda: False,
        template: str | None = None,
    ) -> None:
        super().__init__(report, cancelled)
        self.engine = engine
        self._template = template  # the built-in one that the user picked for this model

    @property
    def loaded(self) -> Loaded:
        if self.engine.loaded is None:
            raise InputError("No model is loaded. Load one first.")
        return self.engine.loaded

    def accept(self, task: Task) -> Task:
        """The task as every run will get it. Raises PromptTooLongError."""
        prompt = replace(task.prompt, template=task.prompt.template or self._template)
        self.call(CountPrompt(prompt))
        return frozen(replace(task, prompt=prompt))

    def call(self, request: Request[Result], on_round: Callable[[Round], object] | None = None) -> Result:
        def on_event(event: object) -> None:
            if self._cancelled():
                self.engine.cancel()
            if isinstance(event, Round) and on_round:
                on_round(event)
            elif isinstance(event, Progress) and not on_round:
                self._advance(event.fraction)

        self.check()
        return self.engine.call(request, on_event)

    def answer(
        self,
        task: Task,
        speculation: Speculation,
        on_round: Callable[[Round], object] = lambda _: None,
        fresh: bool = True,
    ) -> Answer:
        """A `fresh` answer starts from empty caches, and with nothing learnt from earlier text."""
        tokens = 0

        def advance(each: Round) -> None:
            nonlocal tokens
            tokens += len(each.tokens)
            on_round(each)
            self._advance(tokens / (task.max_tokens or tokens + _USUAL_ANSWER))

        request = Generate(
            task.prompt, task.sampling, speculation, task.max_tokens, isolated=fresh, owner=None
        )
        return self.call(request, advance)

    def warm_up(self, speculation: Speculation) -> None:
        self.answer(WARM_UP, speculation)
        self.check()

    def setup(self) -> Setup:
        loaded = self.loaded
        settings = loaded.settings
        hardware = {
            each.device_id: _processor_name() if each.device_id == HOST_ID else each.device_name
            for each in (*loaded.main, *loaded.draft)
            if each.layers
        }
        return Setup(
            datetime.now().astimezone(),
            __version__,
            self.engine.call(DescribeBuild()).version,
            f"{platform.system()} {platform.machine()}",
            tuple(hardware.values()),
            model_name(settings.main.path),
            draft_name(settings.draft.path, settings.main.path) if settings.draft else None,
            loaded,
        )


def task_of(workload: Workload, base: Task) -> Task:
    """`base` with the workload's message after its own, and the workload's temperature if it has one."""
    prompt = replace(base.prompt, messages=(*base.prompt.messages, Message("user", workload.prompt)))
    sampling = base.sampling
    if workload.temperature is not None:
        sampling = replace(sampling, temperature=float(workload.temperature))
    return Task(workload.name, prompt, sampling, base.max_tokens)


def without_thinking(task: Task) -> Task:
    return replace(task, prompt=replace(task.prompt, thinking=False))


def frozen(task: Task) -> Task:
    """One seed and one template clock for every run."""
    prompt = replace(task.prompt, now=task.prompt.now or datetime.now())
    return replace(task, prompt=prompt, sampling=task.sampling.seeded())


def model_name(path: Path) -> str:
    try:
        return inspect_model(path).label
    except InputError:  # moved since it was loaded
        return path.stem


def draft_name(path: Path, main: Path) -> str:
    try:
        draft = inspect_draft_of(main, path)
    except InputError:
        return path.stem
    return f"{draft.label} ({draft.head.label})" if draft.head and not draft.head.built_in else draft.label


def _processor_name() -> str:
    with suppress(OSError):
        listing = Path("/proc/cpuinfo").read_text(encoding="utf-8", errors="replace")
        if found := re.search(r"^model name\s*:\s*(.+)", listing, re.MULTILINE):
            return found[1].strip()
    return platform.processor() or "CPU"
