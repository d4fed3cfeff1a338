"""How long tuning takes, and how its pick compares with the best found by running every setting.

python -m tests.benchmarks.tune MAIN.gguf DRAFT.gguf [DRAFT.gguf ...] [--longest N | --time-only]

Running everything is slow: a run for each draft and length. Exits 1 when a target is missed.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from outrider.cli.measuring import workload
from outrider.engine.client import Engine
from outrider.engine.requests import Load, SwapDraft
from outrider.measure.compare.tune import DEFAULT_TOKENS, DEFAULT_WORKLOAD, built_in_task, run_tune
from outrider.measure.results import export
from outrider.measure.results.records import Task
from outrider.measure.results.wording import trial_name
from outrider.measure.runner import Runner
from outrider.prompting.message import Prompt
from outrider.settings import MAX_GUESSES, LoadSettings, ModelSettings, Sampling

MOST_SECONDS, LEAST_SHARE = 180, 0.9
PLAY_OFF_RIVALS, PLAY_OFF_RUNS = 2, 2


def speed_of(runner, task, trial):
    if trial.draft and runner.loaded.settings.draft != trial.draft.settings:
        runner.call(SwapDraft(trial.draft.settings))
    return runner.answer(task, trial.speculation).tokens_per_second


def share_of_the_best(runner, tuning, longest):
    speeds = {}
    for trial in sorted(tuning.trials, key=lambda each: each.draft.name if each.draft else ""):
        if not isinstance(trial.speculation, int) or trial.speculation <= longest:
            speeds[trial] = speed_of(runner, tuning.task, trial)
            predicted = f" (predicted {trial.predicted:.1f})" if trial.predicted else ""
            print(f"{trial_name(trial)}: {speeds[trial]:.1f} tok/s{predicted}", flush=True)
    # The fastest of many single runs is partly the luckiest, so the leaders and the pick run afresh.
    rivals = sorted(speeds, key=speeds.get, reverse=True)[:PLAY_OFF_RIVALS]
    fresh = {trial: [] for trial in (tuning.pick, *rivals)}
    for _ in range(PLAY_OFF_RUNS):
        for trial, runs in fresh.items():
            runs.append(speed_of(runner, tuning.task, trial))
    means = {trial: statistics.geometric_mean(runs) for trial, runs in fresh.items()}
    print("Play-off:", "; ".join(f"{trial_name(trial)} {mean:.1f} tok/s" for trial, mean in means.items()))
    return means[tuning.pick] / max(means.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("main", type=Path)
    parser.add_argument("drafts", type=Path, nargs="+")
    parser.add_argument("--workload", default=DEFAULT_WORKLOAD)
    parser.add_argument("--tokens", type=int, default=DEFAULT_TOKENS)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--longest", type=int, default=MAX_GUESSES, help="the longest length to run")
    parser.add_argument("--time-only", action="store_true")
    arguments = parser.parse_args()
    base = Task("", Prompt(()), Sampling(seed=1), arguments.tokens)
    task = built_in_task(workload(arguments.workload), base)
    began = time.perf_counter()
    with Engine() as engine:
        engine.call(Load(LoadSettings(ModelSettings(arguments.main), None, 4096, arguments.threads)))
        runner = Runner(engine)
        tuning = run_tune(runner, task, [ModelSettings(path) for path in arguments.drafts])
        seconds = time.perf_counter() - began
        print(export.to_text(tuning))
        print(f"Tuning took {seconds:.0f} s, loading included (target: under {MOST_SECONDS}).", flush=True)
        if arguments.time_only:
            return seconds >= MOST_SECONDS
        share = share_of_the_best(runner, tuning, arguments.longest)
    print(f"The pick runs at {share:.0%} of the best (target: {LEAST_SHARE:.0%}).")
    return seconds >= MOST_SECONDS or share < LEAST_SHARE


if __name__ == "__main__":
    sys.exit(int(main()))
