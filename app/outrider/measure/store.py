"""Stored results: one JSON file each, in the app's folder. Reading never changes a file."""

import json
import uuid
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from outrider import paths
from outrider.errors import InputError, OutriderError
from outrider.files import write_text
from outrider.measure.codec import decode, encode
from outrider.measure.records import Race, Result, Survey, Tuning

FORMAT = 1
_KINDS: dict[str, type[Result]] = {"race": Race, "kinds": Survey, "tune": Tuning}


def results_folder() -> Path:
    return paths.home() / "results"


def save(result: Result, title: str) -> Path:
    kind = next(name for name, each in _KINDS.items() if isinstance(result, each))
    path = results_folder() / f"{result.setup.created:%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}-{kind}.json"
    stored = {"format": FORMAT, "kind": kind, "title": title, "result": encode(result)}
    try:
        write_text(path, json.dumps(stored, separators=(",", ":")))
    except OSError as error:
        raise OutriderError(f"The result could not be stored in {path.parent}: {error.strerror}.") from None
    return path


def stored_paths(kind: str = "*") -> list[Path]:
    """Newest first."""
    return sorted(results_folder().glob(f"*-{kind}.json"), reverse=True)


def title_of(path: Path) -> str:
    """Never fails: opening the file says what is wrong with it."""
    try:
        return str(_envelope(path)["title"])
    except (InputError, KeyError):
        return f"{path.name} (cannot be read)"


def load(path: Path) -> Result:
    stored = _envelope(path)
    try:
        result: Result = decode(_KINDS[stored["kind"]], stored["result"])
        _check(result)
    except (ValueError, TypeError, LookupError, ArithmeticError, InputError):
        raise _damaged(path) from None
    return result


def tunings() -> Iterator[Tuning]:
    """Those that can be read, newest first."""
    for path in stored_paths("tune"):
        try:
            result = load(path)
        except InputError:
            continue
        if isinstance(result, Tuning):
            yield result


def _envelope(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise _damaged(path) from None
    if not isinstance(stored, dict) or type(stored.get("format")) is not int:
        raise _damaged(path)
    if stored["format"] > FORMAT:
        raise InputError(
            f"{path.name} was stored by a newer version of Outrider (format {stored['format']}; this one "
            f"reads {FORMAT}). Update Outrider to open it. The file was left as it is."
        )
    return stored


def _check(result: Result) -> None:
    """What the types cannot say, and the figures rely on."""
    if isinstance(result, Tuning):
        plain = [trial for trial in result.trials if trial.speculation == "off" and trial.speed > 0]
        if result.trials and not plain:
            raise ValueError("no speed to compare with")
        if any(speed <= 0 for trial in result.trials for speed in trial.measured):
            raise ValueError("not a speed")
        return
    for race in result.races if isinstance(result, Survey) else (result,):
        if race.lanes[:2] != ("off", "on") or not race.task.prompt.messages:
            raise ValueError("not a race")
        for run in race.runs:
            rounds = run.answer.rounds
            in_order = all(one.elapsed < other.elapsed for one, other in pairwise(rounds))
            if not in_order or any(
                len(each.pieces) != len(each.tokens) or not 0 <= each.kept <= len(each.guesses)
                for each in rounds
            ):
                raise ValueError("not a run")


def _damaged(path: Path) -> InputError:
    return InputError(f"{path.name} is damaged, or is not a stored result. The file was left as it is.")
