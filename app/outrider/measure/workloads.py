"""Prompts to measure with: the built-in ones, or the user's from a file."""

import json
import math
import re
from collections.abc import Iterator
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
    return read_workloads(paths.resource("workloads.jsonl"), "utf-8")


def read_workloads(path: Path, encoding: str | None = None) -> list[Workload]:
    text = read_text(path, encoding)
    return parse_workloads(text, path.name, is_json=path.suffix.lower() in _JSON_SUFFIXES)


def parse_workloads(text: str, source: str, is_json: bool = False) -> list[Workload]:
    """One prompt a line, as plain text or as JSON, or one JSON array. Names come back unique."""
    workloads: dict[str, Workload] = {}
    for place, entry in _entries(text, source, is_json):
        workload = _workload(entry, f"prompt {len(workloads) + 1}", f"{source}, {place}")
        while workload.name in workloads:
            workload = replace(workload, name=f"{workload.name} ({place})")
        workloads[workload.name] = workload
    if not workloads:
        raise InputError(f"{source} holds no prompts. Put one on each line.")
    return list(workloads.values())


def _entries(text: str, source: str, is_json: bool) -> Iterator[tuple[str, object]]:
    is_json = is_json or bool(re.match(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"(?s:.*)"\s*\]\s*$', text))
    if is_json and re.match(r"\s*(\[|\{ *\n)", text):  # one value, perhaps over many lines
        whole = _parsed(text, source, 1)
        items = whole if isinstance(whole, list) else [whole]
        yield from ((f"item {number}", each) for number, each in enumerate(items, 1))
        return
    # Not splitlines(): JSON strings may hold the other characters that it splits at.
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line:
            yield f"line {number}", _parsed(line, source, number) if is_json else line


def _parsed(text: str, source: str, line: int) -> object:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line, cause = line + error.lineno - 1, f"{error.msg} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{source}, line {line}: not JSON ({cause}). Each prompt should be like {_EXAMPLE}")


def _workload(entry: object, name: str, place: str) -> Workload:
    if isinstance(entry, str):
        entry = {"prompt": entry}
    fields = {key.strip().lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    prompt, temperature = fields.get("prompt"), fields.get("temperature")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f'{place}: there is no "prompt" text. Each prompt should be like {_EXAMPLE}')
    if temperature is not None and (type(temperature) not in (int, float) or not 0 <= temperature < math.inf):
        raise InputError(f'{place}: "temperature" must be a number from 0 up, not {json.dumps(temperature)}.')
    return Workload(str(fields.get("name") or name), prompt, temperature)
