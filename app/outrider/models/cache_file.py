"""JSON files in the cache folder. One that is missing, damaged or of another version is simply empty."""

import json
from contextlib import suppress
from typing import Any

from outrider import paths
from outrider.files import write_text


def read_cache(name: str, version: int) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        match json.loads((paths.cache_folder() / name).read_bytes()):
            case {"version": stored_version, "data": dict(data)} if stored_version == version:
                return data
    return {}


def write_cache(name: str, version: int, data: dict[str, Any]) -> None:
    with suppress(OSError):
        write_text(paths.cache_folder() / name, json.dumps({"version": version, "data": data}))
