"""A tool call that rewrites a file from its prompt, as agents do: Auto against off.

python -m tests.benchmarks.rewriting [MAIN.gguf] [--repeats N] [--threads N]

The default model is SmolLM3, which `.ci/models` makes. There is no draft. Exits 1 when the answers differ,
when they are no call that makes the edit, or when Auto is less than twice as fast.
"""

import argparse
import json
import statistics
import sys
from datetime import datetime
from pathlib import Path

from outrider.engine.client import Engine
from outrider.engine.requests import Generate, Load
from outrider.prompting.message import Message, Prompt, Tool
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support.published_models import SMOLLM3

TARGET = 2.0
# A class: after two blank lines in a row SmolLM3 writes nothing but more, even with no grammar.
FILE = """class Stock:
    def __init__(self, limit=5):
        self.limit = limit
        self.counts = {}

    def load(self, rows):
        for name, count in rows:
            if name:
                self.counts[name] = self.counts.get(name, 0) + int(count)

    def take(self, name, count):
        if self.counts.get(name, 0) < count:
            raise ValueError(name)
        self.counts[name] -= count

    def low_items(self):
        names = [name for name, count in self.counts.items() if count < self.limit]
        return sorted(names, key=self.counts.get)

    def report(self):
        for name in self.low_items():
            print(name, self.counts[name])
"""
TEXTS = {"path": {"type": "string"}, "content": {"type": "string"}}
WRITE = Tool("write_file", "Replace a file's whole content.", {"properties": TEXTS, "required": [*TEXTS]})
EDIT = "Rename the class Stock to Inventory, and write the whole file."
TASK = f"Here is stock.py:\n\n```python\n{FILE}```\n\n{EDIT}"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("main", type=Path, nargs="?", default=SMOLLM3.path)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    prompt = Prompt((Message("user", TASK),), thinking=False, tools=(WRITE,), now=datetime(2026, 1, 1))
    answers = {"off": [], "auto": []}
    with Engine() as engine:
        engine.call(Load(LoadSettings(ModelSettings(given.main), None, 2048, given.threads)))
        for mode in [*answers] * given.repeats:
            answer = engine.call(Generate(prompt, Sampling(temperature=0), mode, 600, isolated=True))
            answers[mode].append(answer)
            print(
                f"{mode}: {len(answer.tokens)} tokens, {len(answer.tokens) / len(answer.rounds):.2f} a pass, "
                f"{answer.tokens_per_second:.1f} tok/s",
                flush=True,
            )
    off, auto = (statistics.mean(each.tokens_per_second for each in runs) for runs in answers.values())
    same = len({each.text for runs in answers.values() for each in runs}) == 1
    written = [json.loads(each.arguments)["content"] for each in answer.reading.tool_calls]
    edited = len(written) == 1 and "class Inventory:" in written[0] and "def report(" in written[0]
    print(f"Auto is {auto / off:.2f}x of off (target {TARGET:g}x). Same text: {same}. Edit made: {edited}.")
    if not edited:
        print(answer.text)
    return 0 if same and edited and auto >= TARGET * off else 1


if __name__ == "__main__":
    sys.exit(main())
