"""The keys of the JSON that each command prints."""

import contextlib
import io
import json

from outrider.cli.main import main

_PAIR = "-m MAIN -md DRAFT --threads 1 -c 512"
_SHORT = f"{_PAIR} --temperature 0 --max-tokens 12"
COMMANDS = {
    "run": f"run {_SHORT} ba",
    "compare": f"compare {_SHORT} --repeats 2 --copy-lane ba",
    "kinds": f"compare {_SHORT} --repeats 1 --workloads PROMPTS",
    "tune": f"tune {_SHORT} ba",
    "bench": f"bench {_SHORT} --repeats 1 --workloads PROMPTS",
    "fit": f"fit {_PAIR} --vram 0.5 -c 200000",
    "doctor": "doctor",
    "doctor --check": "doctor --check",
    "chats": "chats",
}


def printed_json(command, main_model, draft_model, folder):
    (prompts := folder / "prompts.txt").write_text("ba be\n")
    files = {"MAIN": main_model, "DRAFT": draft_model, "PROMPTS": prompts}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*(str(files.get(word, word)) for word in COMMANDS[command].split()), "--json"]) == 0
    return json.loads(printed.getvalue())


def keys_of(data, path=""):
    """Such as `.runs[].lane`. A list that is empty is marked, since its items' keys cannot be seen."""
    if isinstance(data, dict):
        return {path}.union(*(keys_of(value, f"{path}.{key}") for key, value in data.items()))
    if isinstance(data, list):
        return {path}.union(*(keys_of(each, f"{path}[]") for each in data)) if data else {path, f"{path}[0]"}
    return {path}
