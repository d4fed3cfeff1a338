"""Two races whose outcome is known: rewriting gains, and a model that drafts for itself does not.

python -m tests.benchmarks.race MAIN.gguf DRAFT.gguf [--repeats N]

Exits 1 when either comes out otherwise.
"""

import argparse
import sys
from pathlib import Path

from outrider.cli.measuring import workload
from outrider.engine.client import Engine
from outrider.engine.requests import Load, SwapDraft
from outrider.measure.compare.race import DEFAULT_REPEATS, RaceRules, run_race
from outrider.measure.results import export
from outrider.measure.results.records import Task
from outrider.measure.runner import Runner, task_of
from outrider.prompting.message import Prompt
from outrider.settings import LoadSettings, ModelSettings, Sampling


def race(engine, name, tokens, rules):
    task = task_of(workload(name), Task("", Prompt((), thinking=False), Sampling(seed=1), tokens))
    result = run_race(Runner(engine), task, rules)
    print(export.to_text(result), end="\n\n", flush=True)
    return export.to_json(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("main", type=Path)
    parser.add_argument("draft", type=Path)
    parser.add_argument("--repeats", type=int, default=DEFAULT_REPEATS)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    model = ModelSettings(arguments.main)
    with Engine() as engine:
        engine.call(Load(LoadSettings(model, ModelSettings(arguments.draft), 2048, arguments.threads)))
        edit = race(engine, "edit", 256, RaceRules("auto", arguments.repeats))
        engine.call(SwapDraft(model))
        own = race(engine, "code", 41, RaceRules(4, arguments.repeats))
    targets = {
        "rewriting gives identical answers": edit["identical"],
        "rewriting is over 2x": edit["speedup"] > 2,
        "its own guesses are nearly all kept": own["on"]["accepted"] >= 0.9 * own["on"]["drafted"],
        "yet it is no faster": own["verdict"] in ("slower", "no clear difference"),
        "because the draft is too slow": own["cause"] == "slow-draft",
    }
    for target, met in targets.items():
        print("met   " if met else "MISSED", target)
    return not all(targets.values())


if __name__ == "__main__":
    sys.exit(int(main()))
