"""The window's speed, with live charts and tints, against that of `outrider run`.

    python -m tests.benchmarks.window_speed --main MAIN.gguf [--draft DRAFT.gguf] [--repeats N]

Run it on a real display or under Xvfb. The two take turns, each with a fresh engine and the same
seed, and the window is closed while the command runs. Exits 1 when the ratio is under 0.9.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

from PySide6.QtWidgets import QApplication

from outrider.cli import options
from outrider.settings import Sampling
from tests.support.window import User, wait_until

TARGET = 0.9
PROMPT = "Write a Python class for a bank account, with deposit, withdraw and a history of transactions."


def in_window(arguments, seed):
    user = User(options.required_load_settings(arguments))
    user.window.chat_list.new_chat()
    user.workspace.preferences.set("max_tokens", arguments.tokens)
    user.page.composer.tint.setChecked(True)
    user.workspace.set_sampling(Sampling(seed=seed))
    user.workspace.set_speculation(arguments.speculate)
    wait_until(lambda: user.page.side.speed.speed_chart and not user.workspace.busy, 600, every_ms=200)
    user.send(PROMPT)
    wait_until(lambda: not user.window.answering.active, 600, every_ms=500)
    speed = user.turns[-1].record.totals.tokens_per_second
    user.close()
    return speed


def on_command_line(arguments, seed):
    words = ["--seed", seed, "--max-tokens", arguments.tokens, "--speculate", arguments.speculate]
    command = [
        sys.executable,
        "-m",
        "outrider",
        "run",
        "--json",
        *arguments.model_words,
        *map(str, words),
        PROMPT,
    ]
    return json.loads(subprocess.check_output(command))["tokens_per_second"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=96)
    parser.add_argument(
        "--speculate", default="auto", type=lambda text: int(text) if text.isdecimal() else text
    )
    model_words = parser.parse_known_args()[1]
    options.add_model_options(parser)
    arguments = parser.parse_args(namespace=argparse.Namespace(model_words=model_words))
    print(f"Qt platform: {QApplication([]).platformName()}")
    ratios = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["OUTRIDER_HOME"] = home
        for seed in range(arguments.repeats):
            order = (in_window, on_command_line)[:: -1 if seed % 2 else 1]
            speeds = {way: way(arguments, seed) for way in order}
            ratios.append(speeds[in_window] / speeds[on_command_line])
            window, run = speeds[in_window], speeds[on_command_line]
            print(f"window {window:6.1f} tok/s   run {run:6.1f} tok/s   {ratios[-1]:.2f}x")
    ratio = statistics.geometric_mean(ratios)
    print(
        f"The window runs at {ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f}); the target is {TARGET}x."
    )
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
