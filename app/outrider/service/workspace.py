"""What the window and the commands share: the chosen models and settings, and the way to the engine."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from outrider.chat.answer_record import AnswerRecord
from outrider.engine.client import Engine
from outrider.engine.requests import Load, SwapDraft
from outrider.errors import CancelledError, InputError, OutOfMemoryError, OutriderError
from outrider.json_files import from_plain
from outrider.models.gguf.sampling import recommended_sampling
from outrider.records import Loaded
from outrider.service.choice import Choice
from outrider.service.jobs import Job
from outrider.service.loop import Signal
from outrider.service.preferences import Preferences
from outrider.service.queue import EngineQueue, call
from outrider.settings import MAX_GUESSES, LoadSettings, ModelSettings, Sampling, Speculation


class Workspace(EngineQueue):
    choice_changed = Signal()
    speculation_changed = Signal()
    sampling_changed = Signal()
    loaded_changed = Signal()  # `loaded` or `loading` changed
    load_progress = Signal(object)  # Progress
    load_failed = Signal(object)  # OutriderError
    engine_lost = Signal(object)  # EngineCrashedError or RemoteError, with models loaded

    def __init__(self, preferences: Preferences | None = None) -> None:
        super().__init__()
        self.preferences = preferences or Preferences()
        self.choice = self.preferences.get("models", Choice())
        self.sampling = self.preferences.get("sampling", Sampling())
        # The fields that the user has set. The others follow the main model's file.
        differing = _differing(self.sampling, Sampling())
        self._chosen = self.preferences.get("sampling_chosen", differing, partial(from_plain, kind=set[str]))
        self.sampling = self._with_recommended()
        self.speculation: Speculation = self.preferences.get("speculation", "auto", _parse_speculation)
        self._loaded_as: LoadSettings | None = None  # as asked for, where `loaded` has the blanks filled
        self._loads: list[Job] = []

    @property
    def settings(self) -> LoadSettings | None:
        """What Load would load. None until a main model is chosen."""
        return self.choice.settings

    @property
    def loading(self) -> bool:
        return any(job.active for job in self._loads)

    @property
    def ready(self) -> bool:
        """The models are loaded just as they are chosen."""
        return self.loaded is not None and not self.loading and self._loaded_as == self.settings

    @property
    def template(self) -> str | None:
        """The built-in template that the user picked for the main model, if any."""
        return self.preferences.template(self.choice.main.path) if self.choice.main else None

    @property
    def recommended(self) -> Sampling:
        return recommended_sampling(self.choice.main.path) if self.choice.main else Sampling()

    def new_record(self, sampling: Sampling) -> AnswerRecord:
        """For an answer of the loaded models. A fixed length gives way to Auto where they have no draft."""
        assert self.loaded
        lacks_draft = isinstance(self.speculation, int) and not self.loaded.settings.draft
        return AnswerRecord(self.loaded.settings, sampling, "auto" if lacks_draft else self.speculation)

    def choose(self, **changes: Any) -> None:
        """Change some fields of `choice`, as in `choose(draft=None, context=4096)`. Loads nothing.

        Another main model brings back the draft and settings that it last had, or else starts from none.
        """
        choice, main = self.choice, changes.get("main")
        if main and choice.main and main.path != choice.main.path:
            fresh = replace(choice, main=main, draft=None, context=None, builtin_draft=True)
            choice = self._remembered().get(str(main.path), fresh)
            if main == ModelSettings(main.path):
                del changes["main"]
        self.set_choice(replace(choice, **changes))

    def set_choice(self, choice: Choice | LoadSettings) -> None:
        if isinstance(choice, LoadSettings):
            choice = Choice.of(choice)
        same_main = choice.main and self.choice.main and choice.main.path == self.choice.main.path
        if same_main and self.choice.has_builtin_draft and choice.draft is None:
            choice = replace(choice, builtin_draft=False)  # or the head that was dropped would come back
        if choice != self.choice:
            if (left := self.choice.main) and not same_main:
                self.preferences.set("models_by_main", self._remembered() | {str(left.path): self.choice})
            self.choice = choice
            self.preferences.set("models", choice)
            self.preferences.set("load_at_start", self.ready)
            if choice.draft is None and isinstance(self.speculation, int):
                self.set_speculation("auto")
            self._show_sampling(self._with_recommended())
            self.choice_changed.emit()

    def set_speculation(self, speculation: Speculation) -> None:
        if speculation != self.speculation:
            self.speculation = speculation
            self.preferences.set("speculation", speculation)
            self.speculation_changed.emit()

    def set_sampling(self, sampling: Sampling) -> None:
        if changed := _differing(sampling, self.sampling):
            self._choose_sampling(sampling, self._chosen | changed)

    def reset_sampling(self) -> None:
        """Forget the user's choices, and follow each main model's file again."""
        self._choose_sampling(self.recommended, set())

    def _choose_sampling(self, sampling: Sampling, chosen: set[str]) -> None:
        self._chosen = chosen
        self.preferences.set("sampling_chosen", sorted(chosen))
        self.preferences.set("sampling", sampling)
        self._show_sampling(sampling)

    def _with_recommended(self) -> Sampling:
        kept = {name: value for name, value in asdict(self.sampling).items() if name in self._chosen}
        return replace(self.recommended, **kept)

    def _show_sampling(self, sampling: Sampling) -> None:
        if sampling != self.sampling:
            self.sampling = sampling
            self.sampling_changed.emit()

    def load(self) -> Job:
        """Load the chosen models, in place of a load that is under way."""
        settings = self.settings
        swap = not self.loading and self._only_draft_differs(settings)
        self.cancel_load()
        # Set again only by success, so that a model which takes the app down is not tried at the next start.
        self.preferences.set("load_at_start", False)
        job = self.run(
            partial(_load, settings, swap),
            on_event=self.load_progress.emit,
            on_done=lambda _: self._load_done(settings),
            on_failed=self.load_failed.emit,
        )
        self._loads.append(job)
        job.ended.connect(partial(self._loads.remove, job))
        job.ended.connect(self.loaded_changed.emit)
        self.loaded_changed.emit()
        return job

    def cancel_load(self) -> None:
        for job in self._loads:
            job.cancel()

    def with_models(self, then: Callable[[], object], otherwise: Callable[[], object]) -> Job:
        """Call `then` once the chosen models are loaded, loading them if need be; else call `otherwise`."""
        waiting = Job(bool, on_done=lambda _: then(), on_cancelled=otherwise)

        def settle() -> None:
            if self.loading:
                self._loads[-1].ended.connect(partial(waiting.post, settle))
            else:
                waiting.error = None if self.ready and not waiting.cancelled else CancelledError()
                waiting.end()

        if not self.ready and not self.loading:
            self.load()
        waiting.post(settle)
        return waiting

    def unload(self) -> None:
        """Ends whatever the engine is doing first."""
        self.cancel()
        self._loaded_as = None
        self.preferences.set("load_at_start", False)
        self.run(lambda engine, _: engine.unload())

    def _remembered(self) -> dict[str, Choice]:
        return self.preferences.get("models_by_main", {}, partial(from_plain, kind=dict[str, Choice]))

    def _only_draft_differs(self, settings: LoadSettings | None) -> bool:
        before = self._loaded_as
        return bool(before and settings and before != settings == replace(before, draft=settings.draft))

    def _after(self, job: Job, loaded: Loaded | None, lost: OutriderError | None) -> None:
        if loaded != self.loaded:
            self.loaded = loaded
            if loaded is None:
                self._loaded_as = None
            elif self._loaded_as and _draft_path(self._loaded_as) != _draft_path(loaded.settings):
                self._loaded_as = replace(self._loaded_as, draft=loaded.settings.draft)
            self.loaded_changed.emit()
        if lost:
            self.preferences.set("load_at_start", False)
            if job not in self._loads:
                self.engine_lost.emit(lost)

    def _load_done(self, settings: LoadSettings | None) -> None:
        self._loaded_as = settings
        self.preferences.set("load_at_start", self.ready)


def _load(settings: LoadSettings | None, swap: bool, engine: Engine, job: Job) -> Loaded:
    if settings is None:
        raise InputError("Choose a main model first.")
    if swap and engine.loaded:
        try:
            return call(SwapDraft(settings.draft), engine, job)
        except OutOfMemoryError:
            pass  # a full load shares the memory out afresh
    return call(Load(settings), engine, job)


def _draft_path(settings: LoadSettings) -> Path | None:
    return settings.draft.path if settings.draft else None


def _differing(one: Sampling, other: Sampling) -> set[str]:
    return {name for name, value in asdict(one).items() if value != getattr(other, name)}


def _parse_speculation(value: Any) -> Speculation:
    speculation: Speculation = value
    if value not in ("auto", "copy", "off", *range(1, MAX_GUESSES + 1)):
        raise ValueError(value)
    return speculation
