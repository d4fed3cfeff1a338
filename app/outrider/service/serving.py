"""Answers for other programs. They take turns on the engine's queue, and none is stored as a chat."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from outrider.chat.answer_record import AnswerRecord, Step
from outrider.chat.plain_speed import PlainSpeed
from outrider.engine.requests import Generate
from outrider.errors import OutriderError
from outrider.models.gguf.sampling import recommended_sampling
from outrider.records import Answer, Event, Loaded, PromptFacts, Round
from outrider.service.jobs import Job
from outrider.service.loop import Signal
from outrider.service.workspace import Workspace

MAX_WAITING = 32
RECENT = 50


class QueueFullError(OutriderError):
    """`MAX_WAITING` requests are waiting already."""


class UnavailableError(OutriderError):
    """There are no models to answer with."""


Message = PromptFacts | Round | Answer | OutriderError


@dataclass(eq=False)
class Served:
    """A line in the list of recent requests. It holds no text of the prompt or the answer."""

    route: str
    outcome: str = ""  # empty until it ends
    failed: bool = False
    time: float = field(default_factory=time.time)
    prompt_tokens: int | None = None
    record: AnswerRecord | None = None
    steps: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Order:
    """`tell` hears the prompt's facts, the rounds, and last an answer or an error."""

    request: Generate
    sampling: Mapping[str, Any]  # the fields that the client set; the model recommends the others
    tell: Callable[[Message], object]
    served: Served
    job: Job = field(default_factory=Job)
    tried_loading: bool = False
    previous: Round | None = None
    plain_speed: PlainSpeed | None = None


_OUTCOMES = {"end": "Done", "length": "Reached the token limit", "context": "Filled the context"}


class Serving:
    """Only one order is on the engine's queue at a time, so a chat never waits for more than one."""

    changed = Signal(object)  # the Served that was added, grew or ended
    ended = Signal(object)  # Served

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.recent: deque[Served] = deque(maxlen=RECENT)
        self._orders: deque[Order] = deque()
        self._held = False  # a job is under way, whose end moves the line on
        self._lost: Loaded | None = None  # models that went with the engine, and not by the user's wish
        self._last = workspace.loaded
        workspace.engine_lost.connect(self._note_loss)
        workspace.loaded_changed.connect(self._note_models)

    @property
    def models(self) -> Loaded | None:
        """What a request would be answered by. Any thread may ask."""
        return self.workspace.loaded or self._lost

    def submit(self, order: Order) -> None:
        self.recent.append(order.served)
        self._orders.append(order)
        self.changed.emit(order.served)
        if len(self._orders) > MAX_WAITING + 1:
            self._fail(order, QueueFullError(f"{MAX_WAITING} requests are waiting already. Try again soon."))
        self._advance()

    def withdraw(self, order: Order) -> None:
        """The client has gone. Does nothing to an order that has ended."""
        if order in self._orders:
            self._end(order, "The client left")

    def refuse_all(self, reason: str) -> None:
        for order in list(self._orders):
            self._fail(order, UnavailableError(reason))

    def note_refusal(self, route: str, reason: str) -> None:
        """List a request that never became an order."""
        self.recent.append(served := Served(route, reason, failed=True))
        self.changed.emit(served)
        self.ended.emit(served)

    def _note_loss(self, _: OutriderError) -> None:
        self._lost = self._last

    def _note_models(self) -> None:
        if self.workspace.loaded:
            self._last, self._lost = self.workspace.loaded, None
        self.workspace.loop.post(self._advance)

    def _advance(self) -> None:
        workspace = self.workspace
        while self._orders and not self._held and not workspace.loading:
            order = self._orders[0]
            if check := workspace.check_engine():
                self._hold(check)
            elif workspace.loaded:
                self._begin(order, workspace.loaded)
            elif self._lost and not order.tried_loading:
                order.tried_loading = True
                self._hold(load := workspace.load())
                load.ended.connect(partial(self._after_load, order, load))
            else:
                self._fail(order, UnavailableError("No model is loaded. Load one in Outrider's window."))

    def _hold(self, job: Job) -> None:
        def release() -> None:
            self._held = False
            self.workspace.loop.post(self._advance)

        self._held = True
        job.ended.connect(release)

    def _after_load(self, order: Order, load: Job) -> None:
        if isinstance(load.error, OutriderError) and order in self._orders:
            self._fail(order, UnavailableError(f"The models could not be loaded again. {load.error}"))

    def _begin(self, order: Order, loaded: Loaded) -> None:
        workspace, main, prompt = self.workspace, loaded.settings.main.path, order.request.prompt
        record = workspace.new_record(replace(recommended_sampling(main), **order.sampling))
        thinking = prompt.thinking if loaded.can_switch_thinking else None
        prompt = replace(prompt, thinking=thinking, template=workspace.preferences.template(main))
        order.job = workspace.submit(
            replace(order.request, prompt=prompt, sampling=record.sampling, speculation=record.speculation),
            on_event=partial(self._on_event, order, record),
            on_done=partial(self._finish, order),
            on_failed=partial(self._fail, order),
            on_cancelled=partial(self._finish, order, None),
        )
        self._hold(order.job)

    def _on_event(self, order: Order, record: AnswerRecord, event: Event) -> None:
        served = order.served
        if isinstance(event, PromptFacts):
            served.record, served.prompt_tokens = record, event.tokens
            order.plain_speed = PlainSpeed(event.check_costs)
        elif isinstance(event, Round) and order.plain_speed:
            step, order.previous = Step.of(event, order.previous), event
            served.steps.append(step)
            record.totals.add(step)
            order.plain_speed.add(step)
            record.plain_speed = order.plain_speed.tokens_per_second
        else:
            return
        order.tell(event)
        self.changed.emit(served)

    def _finish(self, order: Order, answer: Answer | None) -> None:
        if answer is None or answer.stop == "stopped":
            self._fail(order, UnavailableError("The models were unloaded before the answer ended."))
        else:
            order.tell(answer)
            self._end(order, _OUTCOMES[answer.stop])

    def _fail(self, order: Order, error: OutriderError) -> None:
        order.tell(error)
        order.served.failed = True
        self._end(order, str(error))

    def _end(self, order: Order, outcome: str) -> None:
        self._orders.remove(order)
        order.job.abandon()
        order.served.outcome = outcome
        self.changed.emit(order.served)
        self.ended.emit(order.served)
