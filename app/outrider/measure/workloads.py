"""Prompts to measure with: the built-in ones, or the user's from a file."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

from outrider import paths
from outrider.errors import InputError
from outrider.text_files import read_text

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_EXAMPLE = '{"name": "poem", "temperature": 0.7, "prompt": "Write a poem."}'


@dataclass(frozen=True, slots=True)
class Workload:
    name: str
    prompt: str
    temperature: float | None = None  # None leaves it to the sampling settings


def built_in_workloads() -> list[Workload]:
    return read_workloads(paths.resource("workloads.jsonl"))


def read_workloads(path: Path) -> list[Workload]:
    return parse_workloads(read_text(path), path.name, is_json=path.suffix.lower() in _JSON_SUFFIXES)


def parse_workloads(text: str, source: str, is_json: bool = False) -> list[Workload]:
    """One prompt a line, as plain text or as JSON. Names come back unique."""
    # Not splitlines(): JSON strings may hold the other characters that it splits at.
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{source} holds no prompts. Put one on each line.")
    is_json = is_json or lines[0][1].replace(" ", "").startswith('{"')
    workloads: dict[str, Workload] = {}
    for number, line in lines:
        name = f"prompt {len(workloads) + 1}"
        workload = _from_json(line, name, f"{source}, line {number}") if is_json else Workload(name, line)
        while workload.name in workloads:
            workload = replace(workload, name=f"{workload.name} (line {number})")
        workloads[workload.name] = workload
    return list(workloads.values())


def _from_json(line: str, name: str, place: str) -> Workload:
    try:
        entry = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"{place}: not JSON ({cause}). Each line should be like {_EXAMPLE}") from None
    if isinstance(entry, str):
        entry = {"prompt": entry}
    fields = {key.strip().lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    prompt, temperature = fields.get("prompt"), fields.get("temperature")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f'{place}: there is no "prompt" text. Each line should be like {_EXAMPLE}')
    if temperature is not None and (type(temperature) not in (int, float) or not 0 <= temperature < math.inf):
        raise InputError(f'{place}: "temperature" must be a number from 0 up, not {json.dumps(temperature)}.')
    return Workload(str(fields.get("name") or name), prompt, temperature)
