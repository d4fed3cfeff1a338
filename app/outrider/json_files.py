"""Versioned JSON files, checked against a type as they are read.

Reading never changes a file, and ignores keys that it does not know. A file of a newer version is neither
read nor overwritten. One that is not JSON, or has a wrong type, is damaged: a write first sets it aside.
"""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from outrider import paths
from outrider.errors import InputError, OutriderError
from outrider.files import write_text

Value = TypeVar("Value")


class DamagedFileError(InputError):
    pass


class NewerFileError(InputError):
    pass


def to_plain(value: object) -> Any:
    """Records as the dicts, lists and strings of JSON."""
    # Python's own json writes the text: msgspec's refuses a file name that is not UTF-8.
    built = msgspec.to_builtins(value, builtin_types=(datetime,), enc_hook=str)
    return json.loads(json.dumps(built, default=datetime.isoformat))


def from_plain(data: object, kind: type[Value]) -> Value:
    """Raises ValueError, or the InputError of a record that checks its ranges."""
    return msgspec.convert(data, kind, dec_hook=_path)


def _path(_: type, text: str) -> Path:
    if b"\0" in os.fsencode(text):  # which itself refuses what no file can be called
        raise ValueError("not a path")
    return Path(text)


def _number(text: str) -> float:
    if text.lstrip("-").isdigit() and len(text) <= _LONGEST_INTEGER:
        return int(text)
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**53 else number


_LONGEST_INTEGER = 20  # digits of a seed
_ANY_NUMBER: dict[str, Any] = {"parse_int": _number, "parse_float": _number}
_FINITE: dict[str, Any] = {"parse_constant": int}


@dataclass(frozen=True, slots=True)
class JsonFile(Generic[Value]):
    path: Path
    kind: type[Value]  # a record or a dict, whose keys stand beside the version's
    version: int = 1
    version_key: str = "version"
    # For a file whose reader checks each value by itself: no number makes all of it damaged, and 2.0 is 2.
    any_number: bool = False

    def read(self) -> Value:
        try:
            hooks = _ANY_NUMBER if self.any_number else _FINITE
            data = from_plain(json.loads(self.path.read_bytes(), **hooks), dict[str, Any])
            found = data.pop(self.version_key, 1)
            if not (isinstance(found, int | float) and self.version + 1 <= found < math.inf):
                return from_plain(data, self.kind)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        except (ValueError, RecursionError, InputError) as error:
            raise DamagedFileError(
                f"{self.path.name} is damaged, or is another kind of file, and was left as it is: {error}"
            ) from None
        raise NewerFileError(
            f"{self.path.name} was stored by a newer version of Outrider (format {found}; this one reads "
            f"{self.version}). Update Outrider to use it. The file was left as it is."
        )

    def read_or(self, default: Value) -> Value:
        try:
            return self.read()
        except InputError:
            return default

    def write(self, value: Value, *, compact: bool = False) -> None:
        """Raises OutriderError, also in place of overwriting what is newer or cannot be read."""
        data = {self.version_key: self.version} | to_plain(value)
        text = json.dumps(data, separators=(",", ":")) if compact else json.dumps(data, indent=1)
        try:
            if self.path.exists():
                self._set_aside_if_damaged()
            write_text(self.path, text)
        except OSError as error:
            raise OutriderError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _set_aside_if_damaged(self) -> None:
        try:
            self.read()
        except DamagedFileError:
            names = (self.path.with_suffix(f".damaged{f'-{n}' if n > 1 else ''}.json") for n in count(1))
            self.path.rename(next(each for each in names if not each.exists()))


def read_cache(name: str, version: int) -> dict[str, Any]:
    """A cache holds nothing to lose: one that is missing, damaged or of another version is simply empty."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads((paths.cache_folder() / name).read_bytes()):
            case {"version": stored_version, "data": dict(data)} if stored_version == version:
                return data
    return {}


def write_cache(name: str, version: int, data: dict[str, Any]) -> None:
    with suppress(OSError):
        write_text(paths.cache_folder() / name, json.dumps({"version": version, "data": data}))
