"""Makes the starter models: download, convert, quantise. A stopped run is taken up at its last step."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from outrider import paths
from outrider.engine.quantizing import quantize
from outrider.models.convert import CHECKPOINT_FILES, convert
from outrider.models.hub.download import download, require_disk_space, writing_in
from outrider.models.hub.repository import describe_file
from outrider.models.progress import Report, silent
from outrider.models.starter import (
    DRAFT,
    DRAFT_FORMAT,
    MAIN,
    MainFormat,
    Publication,
    StarterPair,
    default_format,
    missing,
)


def ensure_starter(main_format: MainFormat | None = None, report: Report = silent) -> StarterPair:
    """The starter pair's files, made first if they are missing. With no format, the default one."""
    main_format = main_format or default_format()
    if wanted := missing(main_format):
        make(wanted, report)
    return StarterPair(MAIN.path(main_format), DRAFT.path(DRAFT_FORMAT))


def ensure_draft(report: Report = silent) -> Path:
    """The starter's draft alone, for a main model of the user's own."""
    if not DRAFT.path(DRAFT_FORMAT).is_file():
        make([(DRAFT, DRAFT_FORMAT)], report)
    return DRAFT.path(DRAFT_FORMAT)


def download_bytes(main_format: MainFormat) -> int:
    """What `ensure_starter` would have to fetch."""
    return sum(bytes_to_fetch(checkpoint) for checkpoint, _ in missing(main_format))


def make(wanted: Sequence[tuple[Publication, str]], report: Report) -> None:
    """Each checkpoint in the format beside it."""
    with writing_in(paths.models_folder()):
        for checkpoint, model_format in wanted:
            _sweep(checkpoint.path(model_format))
            _sweep(_full_model(checkpoint))
        require_disk_space(paths.models_folder(), sum(_disk_bytes(*each) for each in wanted))
        for checkpoint, model_format in wanted:
            _make_one(checkpoint, model_format, report)
            shutil.rmtree(_work_folder(checkpoint), ignore_errors=True)


def bytes_to_fetch(checkpoint: Publication) -> int:
    if _full_model(checkpoint).is_file() or _in_hub_cache(checkpoint):
        return 0
    fetched = sum(file.stat().st_size for file in _download_folder(checkpoint).glob("*"))
    return max(checkpoint.download_bytes - fetched, 0)


def _make_one(checkpoint: Publication, model_format: str, report: Report) -> None:
    target = checkpoint.path(model_format)
    full = target if model_format == "F16" else _full_model(checkpoint)
    if not full.is_file():
        if _full_model(checkpoint).is_file():  # left by a run that was to quantise it
            shutil.move(_full_model(checkpoint), full)
        else:
            convert(_in_hub_cache(checkpoint) or _fetch(checkpoint, report), full, checkpoint.name, report)
            shutil.rmtree(_download_folder(checkpoint), ignore_errors=True)
    if full != target:
        quantize(full, target, model_format, checkpoint.name, report)


def _fetch(checkpoint: Publication, report: Report) -> dict[str, Path]:
    tick = partial(report, f"Looking up {checkpoint.name}", 0.0)
    files = [describe_file(checkpoint.repository, name, tick) for name in CHECKPOINT_FILES]
    download(files, _download_folder(checkpoint), checkpoint.name, report)
    return {name: _download_folder(checkpoint) / name for name in CHECKPOINT_FILES}


def _in_hub_cache(checkpoint: Publication) -> dict[str, Path] | None:
    """The files, if another program has already fetched them. They are left where they are."""
    found = {name: try_to_load_from_cache(checkpoint.repository, name) for name in CHECKPOINT_FILES}
    files = {name: Path(path) for name, path in found.items() if isinstance(path, str)}
    return files if len(files) == len(found) else None


def _disk_bytes(checkpoint: Publication, model_format: str) -> int:
    """At the peak. The download is deleted before quantising starts."""
    fetch = bytes_to_fetch(checkpoint)
    full = 0 if _full_model(checkpoint).is_file() else checkpoint.file_bytes["F16"]
    return full + max(fetch, 0 if model_format == "F16" else checkpoint.file_bytes[model_format])


def _sweep(target: Path) -> None:
    """Delete what a killed run left of this file."""
    for leftover in target.parent.glob(f"{target.name}.*.part"):
        leftover.unlink()


def _full_model(checkpoint: Publication) -> Path:
    """The F16 file to quantise: the library's if it has one, or else one that is only a step."""
    kept = checkpoint.path("F16")
    return kept if kept.is_file() else _work_folder(checkpoint) / "full.f16"


def _work_folder(checkpoint: Publication) -> Path:
    return paths.cache_folder() / "starter" / checkpoint.stem


def _download_folder(checkpoint: Publication) -> Path:
    return _work_folder(checkpoint) / "checkpoint"
