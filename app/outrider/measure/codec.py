"""Frozen records to JSON values and back, checked against their annotations."""

import math
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)


def encode(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple | list):
        return [encode(each) for each in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value) if isinstance(value, Path | Enum) else value


def decode(kind: Any, data: Any) -> Any:
    """Raises ValueError or TypeError where `data` is not a `kind`. Unknown keys are ignored."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return decode(option, data)
            except (ValueError, TypeError):
                continue
    elif origin is Literal:
        if data in arguments:
            return data
    elif origin is tuple:
        if isinstance(data, list):
            return tuple(decode(arguments[0], each) for each in data)
    elif isinstance(kind, type) and is_dataclass(kind):
        if isinstance(data, dict):
            return kind(**{key: decode(hint, data[key]) for key, hint in _hints(kind).items() if key in data})
    elif kind is datetime:
        return datetime.fromisoformat(data)
    elif kind is Path or issubclass(kind, Enum):
        return kind(data)
    elif kind is float:
        if type(data) in (int, float) and math.isfinite(data):
            return float(data)
    elif type(data) is kind:
        return data
    raise ValueError(f"{data!r:.40} is out of place")
