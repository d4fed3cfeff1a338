"""Remembers each model's cost curve, by file, devices and settings."""

import contextlib
import hashlib
import json
import platform
from pathlib import Path

from outrider import paths
from outrider.decoding.planning.costs import CostCurve
from outrider.files import write_text
from outrider.settings import ModelSettings

_FORMAT = 3


def cost_file(settings: ModelSettings, *circumstances: object) -> Path:
    status = settings.path.stat()
    identity = (_FORMAT, platform.node(), settings, status.st_size, status.st_mtime_ns, circumstances)
    return (
        paths.cache_folder() / "costs" / f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]}.json"
    )


def recall(path: Path) -> CostCurve | None:
    try:
        return CostCurve.from_json(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return None  # it is measured again


def remember(path: Path, curve: CostCurve) -> None:
    with contextlib.suppress(OSError):  # a full disk must not cost the user an answer
        write_text(path, json.dumps(curve.to_json()))
