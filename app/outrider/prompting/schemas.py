"""JSON schemas as clients send them."""

import json
from typing import Any

from outrider.errors import InputError

Schema = dict[str, Any]

MAX_SCHEMA_BYTES = 64 * 1024
MAX_SCHEMA_DEPTH = 64


def check_schema(schema: Schema, place: str) -> None:
    level: list[Any] = [schema]
    for _ in range(MAX_SCHEMA_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
    if level:
        raise InputError(f"The schema in {place} nests more than {MAX_SCHEMA_DEPTH} deep.")
    size = len(json.dumps(schema, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
    if size > MAX_SCHEMA_BYTES:
        raise InputError(f"The schema in {place} has {size:,} bytes; the limit is {MAX_SCHEMA_BYTES:,}.")
