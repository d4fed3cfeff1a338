"""A guesser for a main model: the best in the library, or one download. Both block, so run them as jobs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from outrider.engine.client import Engine
from outrider.engine.dry_run import checked
from outrider.engine.requests import DescribeBuild
from outrider.errors import InputError
from outrider.fit.advice.guessers import helpful_guessers
from outrider.fit.estimate.plan import Question
from outrider.hardware.device import Device
from outrider.hardware.machine import released, survey
from outrider.models import starter
from outrider.models.catalogue import hub_link
from outrider.models.gguf.info import ModelInfo, inspect_model
from outrider.models.library import rank_drafts, scan_library
from outrider.service.device_watch import held_bytes
from outrider.service.jobs import Job
from outrider.settings import LoadSettings


def best_guesser(
    settings: LoadSettings, engine: Engine, check_cancelled: Callable[[], object] = lambda: None
) -> ModelInfo | None:
    """Judged for the memory that the engine would have once its present models are gone."""
    main = inspect_model(settings.main.path)
    candidates = rank_drafts(main, scan_library(check_cancelled))
    if not any(each.pairing.can_help for each in candidates):
        return None
    alone = replace(settings, draft=None)
    question = Question(checked(main, check_cancelled), None, alone, _devices(engine, settings.remotes))
    for draft in helpful_guessers(question, candidates):
        with suppress(InputError):  # a file that nobody asked for must not spoil the load
            return checked(draft, check_cancelled)
    return None


def _devices(engine: Engine, remotes: tuple[str, ...]) -> tuple[Device, ...]:
    held, seen = held_bytes(engine.loaded), engine.call(DescribeBuild(remotes)).devices
    return survey(tuple(released(each, held.get(each.id, 0)) for each in seen), engine.pid, held).usable


def download_bytes(listed: ModelInfo) -> int:
    """About what `download_guesser` fetches, if none of it is here yet."""
    return starter.DRAFT.download_bytes if listed.name == starter.DRAFT_LISTED else listed.file_bytes


def download_guesser(listed: ModelInfo, job: Job) -> Path:
    from outrider.models.hub.download import download  # the hub's client is slow to import
    from outrider.models.hub.repository import find_model
    from outrider.service.starter import ensure_draft

    if listed.name == starter.DRAFT_LISTED:
        return ensure_draft(job.progress)
    model = find_model(hub_link(listed), job.check)
    model.check_whole()
    download(model.files, model.folder, model.name, job.progress)
    return model.path
