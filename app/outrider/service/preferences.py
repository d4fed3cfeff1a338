"""What the window remembers between starts: one small JSON file."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from outrider import paths
from outrider.errors import InputError, OutriderError
from outrider.files import locked
from outrider.json_files import JsonFile, from_plain, to_plain
from outrider.service.loop import Signal, current_loop

VERSION = 1

Value = TypeVar("Value")

_RETRY_SECONDS = 2.0
_BOOKKEEPING = ("open_chat", "load_at_start", "layout", "side_panel")  # not worth a notice if they are lost
_UNFIT = (InputError, LookupError, RecursionError, TypeError, ValueError)
_DEEPEST = 3  # a table of choices, each with models, each with settings


class Preferences:
    """Never fails: what cannot be read gives the default, and what cannot be written is tried again."""

    trouble_changed = Signal()

    def __init__(self, path: Path | None = None, *, read_only: bool = False) -> None:
        self._file = JsonFile(
            path or paths.home() / "settings.json", dict[str, Any], VERSION, any_number=True
        )
        self._read_only = read_only
        self._values: dict[str, Any] = {}
        self._unsaved: dict[tuple[str, str | None], object] = {}  # by key, and by name within a table
        self._unreadable = self._unwritable = ""
        self._ignored: list[str] = []
        try:
            self._values = self._file.read() if os.path.lexists(self._file.path) else {}
        except InputError as error:
            self._unreadable = f"The default settings are in use. {error}"

    @property
    def trouble(self) -> str:
        """Which settings are not saved, or which stored ones were not used, if any."""
        if self._unwritable or not self._ignored:
            return self._unwritable or self._unreadable
        names = ", ".join(f"“{key}”" for key in self._ignored)
        return f"Defaults stand in for {names} in {self._file.path}: a value has the wrong type or range."

    @property
    def has_unsaved(self) -> bool:
        return any(key not in _BOOKKEEPING for key, _ in self._unsaved)

    def get(self, key: str, default: Value, parse: Callable[[Any], Value] | None = None) -> Value:
        """The stored value, through `parse` if given; otherwise it must be of the default's type.

        A record or a table loses only those of its values that do not fit.
        """
        if key not in self._values:
            return default
        read = partial(_read, default, parse or partial(from_plain, kind=type(default)))
        with suppress(*_UNFIT):
            return read(self._values[key])
        stored, odd = self._values.pop(key), [key]
        if isinstance(stored, dict) and _fits(read, {}):
            self._values[key] = _sound_part(stored, partial(_fits, read))
            odd = _left_out(stored, self._values[key], key)
        self._ignored += [name for name in odd if name not in self._ignored]
        self.trouble_changed.emit()
        return self.get(key, default, parse)

    def set(self, key: str, value: Any) -> None:
        value = to_plain(value)
        if key not in self._values or self._values[key] != value:
            self._change(key, None, value)

    def set_entry(self, key: str, name: str, value: object) -> None:
        """Change one entry of a table, and keep those that another window has added. None removes it."""
        self._change(key, name, to_plain(value))

    def save_now(self) -> None:
        if not self._unsaved:
            return
        trouble = ""
        try:
            with locked(self._file.path):
                stored = self._file.read_or(dict(self._values))  # afresh: another window may have written
                for (key, name), value in self._unsaved.items():
                    _put(stored, key, name, value)
                self._file.write(stored)
        except (OutriderError, TimeoutError) as error:
            current_loop().later(_RETRY_SECONDS, self.save_now)
            cause = (
                f"Cannot write {self._file.path}: {error.strerror}." if isinstance(error, OSError) else error
            )
            if self.has_unsaved:
                trouble = f"{cause} Your settings and named prompts are saved once that is put right."
        else:
            self._values |= {key: stored[key] for key, _ in self._unsaved}
            self._unsaved.clear()
        if trouble != self._unwritable:
            self._unwritable = trouble
            self.trouble_changed.emit()

    def close(self) -> None:
        self.save_now()
        current_loop().forget(self.save_now)

    def template(self, main: Path) -> str | None:
        """The built-in template that the user picked for this main model, if any."""
        picked = self.get("templates", dict[str, object]()).get(main.name)
        return picked if isinstance(picked, str) else None

    def set_template(self, main: Path, name: str | None) -> None:
        self.set_entry("templates", main.name, name)

    def _change(self, key: str, name: str | None, value: object) -> None:
        _put(self._values, key, name, value)
        if not self._read_only:
            self._unsaved.pop((key, name), None)  # changes are replayed in their order
            self._unsaved[key, name] = value
            self.save_now()


def _put(values: dict[str, Any], key: str, name: str | None, value: object) -> None:
    if name is not None:
        table = (values[key] if isinstance(values.get(key), dict) else {}) | {name: value}
        value = {each: entry for each, entry in table.items() if entry is not None}
    values[key] = value


def _read(default: Value, parse: Callable[[Any], Value], stored: object) -> Value:
    value = parse(stored)
    if (value is True and not isinstance(default, bool)) or _overflows(stored):  # Python takes true for 1
        raise ValueError(stored)
    return value


def _overflows(stored: object) -> bool:
    """The window's fields hold 32 bits, apart from the seed's."""
    if isinstance(stored, dict):
        return any(_overflows(value) for name, value in stored.items() if name != "seed")
    return isinstance(stored, int) and abs(stored) >= 2**31


def _fits(read: Callable[[Any], object], stored: object) -> bool:
    with suppress(*_UNFIT):
        read(stored)
        return True
    return False


def _sound_part(stored: dict[str, Any], fits: Callable[[Any], bool], depth: int = _DEEPEST) -> dict[str, Any]:
    """Adds one value at a time, and keeps those with which the whole still fits."""
    kept: dict[str, Any] = {}
    # Records first, as they decide what else is checked. Twice, as none fits before a required value is in.
    for name in 2 * sorted(stored, key=lambda name: not isinstance(stored[name], dict)):

        def fits_here(value: object, name: str = name) -> bool:
            return fits(kept | {name: value})

        if name in kept:
            continue
        if fits_here(value := stored[name]) or (
            isinstance(value, dict)
            and depth > 1
            and fits_here(value := _sound_part(value, fits_here, depth - 1))
        ):
            kept[name] = value
    return kept


def _left_out(stored: Any, kept: Any, place: str) -> list[str]:
    return [
        odd
        for name, value in (stored.items() if stored is not kept else ())
        for odd in (_left_out(value, kept[name], f"{place}.{name}") if name in kept else [f"{place}.{name}"])
    ]
