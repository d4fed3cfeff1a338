"""For each type of weights: a step, rounds of 4 and 8 rows, and reading a prompt, ours against the peers'.

python -m tests.benchmarks.weight_types [TYPE ...] [--ik-bench PATH] [--depth 16000] [--folder SLICES]

The model is a slice of a 27B hybrid. A round is a pass whose guesses are all rejected, and the going back.
`stock` is llama.cpp's kernels in this process. `ik` is ik_llama.cpp's llama-bench, which repacks, and runs
between two halves of our repeats. Its rounds give one row of logits and do not go back, which flatters it.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from outrider.hardware.host import usable_cores
from outrider.runtime.batch import Batch
from outrider.runtime.kernels import build, plugin
from outrider.runtime.library import captured_log, llama
from outrider.runtime.loading import open_context
from outrider.runtime.saved_state import SavedState, get_state
from outrider.settings import BATCH_TOKENS, ModelSettings
from tests.benchmarks.hybrid_slice import write_slice
from tests.benchmarks.passes import load

TYPES = ("Q4_K", "Q3_K", "IQ3_XXS", "IQ2_S", "Q2_0")
STEP, ROUNDS, PROMPT = 1, (4, 8), 64
WIDTHS = (STEP, *ROUNDS, PROMPT)
STEPS_IN_A_ROW = 3


def fill_cache(model, settings, depth):
    """As if `depth` tokens had been read, by a second context that gives up each pass at its first node."""
    give_up = llama.ggml_backend_sched_eval_callback(lambda _node, is_asking, _data: is_asking)
    with captured_log() as log:
        context = open_context(model.handle, settings, model.context_size, 1, 0, log, cb_eval=give_up)
    batch, tokens = Batch(BATCH_TOKENS, 1), [300] * depth
    for start in range(0, depth, BATCH_TOKENS):
        assert not llama.llama_decode(
            context, batch.fill(tokens[start : start + BATCH_TOKENS], start, 0, None)
        )
    model.restore(SavedState(tokens, depth, get_state(context, 0)))
    llama.llama_free(context)
    assert len(model.tokens) == depth


def contenders(stack, path, arguments):
    """For each name, the model for each width."""

    def opened(own, snapshots, flash_attention):
        settings = ModelSettings(path, 0, flash_attention=flash_attention)
        size = arguments.depth + 128 * (arguments.repeats + 2)
        model = load(stack, settings, size, own, snapshots)
        fill_cache(model, settings, arguments.depth)
        return model

    most = max(ROUNDS) - 1
    found = {}
    for variant in plugin.usable_variants():
        found[variant] = dict.fromkeys(WIDTHS, opened(plugin.Plugin(build.library_path(variant)), most, True))
    # llama-server keeps snapshots only when it guesses. Its two ways to attend part only in a long context.
    for name, flash in (("stock no-fa", False), ("stock", True))[: 1 + (arguments.depth > 1000)]:
        found[name] = dict.fromkeys(WIDTHS, opened(None, 0, flash))
        found[name] |= dict.fromkeys(ROUNDS, opened(None, most, flash))
    return found


def time_pass(model, width):
    depth, began = len(model.tokens), time.perf_counter()
    model.decode(range(300, 300 + width), 1 if width == PROMPT else width)
    if width in ROUNDS:
        model.rewind(depth + 1)
        assert len(model.tokens) == depth + 1
    return 1000 * (time.perf_counter() - began)


def time_in_turns(times, models, repeats):
    for _ in range(repeats):
        for width in WIDTHS:
            for name, by_width in models.items():
                count = STEPS_IN_A_ROW if width == STEP else 1
                times[name][width] += [time_pass(by_width[width], width) for _ in range(count)]


def time_fork(times, program, path, repeats):
    prompts = ",".join(map(str, WIDTHS[1:]))
    options = f"-p {prompts} -n {STEPS_IN_A_ROW} -r {repeats} -t {usable_cores()} -rtr 1 -o json"
    done = subprocess.run(
        [program, "-m", path, *options.split()], capture_output=True, text=True, check=False
    )
    if done.returncode:
        print(f"ik did not run {path.stem}: {done.stderr.strip()[-150:]!r}")
        return
    # It prints other lines between its records.
    for test in map(json.loads, re.findall(r'\{\s*"build_commit".*?\}', done.stdout, re.DOTALL)):
        tokens = test["n_gen"] or 1
        times["ik"][test["n_prompt"] or STEP] += [each / 1e6 / tokens for each in test["samples_ns"]]


def report(kind, times):
    medians = {name: np.array([np.median(each[width]) for width in WIDTHS]) for name, each in times.items()}
    best = np.min([row for name, row in medians.items() if name not in build.VARIANTS], axis=0)
    for name, row in medians.items():
        cells = "".join(f"{each:9.1f}" for each in row)
        if name in build.VARIANTS:
            cells += "".join(f"{each:8.2f}x" for each in best / row) + f"{row[2] / row[0]:12.2f}"
        print(f"{kind:9}{name:12}{cells}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("types", nargs="*", default=TYPES)
    parser.add_argument(
        "--ik-bench", type=Path, help="left out with --depth, since it would read every token"
    )
    parser.add_argument("--depth", type=int, default=40, help="tokens in the cache, whose keys are zeros")
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--folder", type=Path, help="keep the slices here, and use those that are")
    arguments = parser.parse_args()
    titles = "".join(f"{title:>9}" for title in ("step", "round 4", "round 8", f"read {PROMPT}"))
    print(f"{'':21}{'milliseconds':>36}{'speed against the best peer':>36}\n{'':21}{titles * 2}  8 in steps")
    for kind in arguments.types:
        with ExitStack() as stack:
            path = Path(
                arguments.folder or stack.enter_context(tempfile.TemporaryDirectory()), f"{kind}.gguf"
            )
            if not path.exists():
                write_slice(path, kind)
            models, times = contenders(stack, path, arguments), defaultdict(lambda: defaultdict(list))
            for by_width in models.values():  # the first pass touches the file and the buffers
                time_pass(by_width[STEP], STEP), time_pass(by_width[ROUNDS[0]], ROUNDS[0])
            time_in_turns(times, models, arguments.repeats // 2)
            if arguments.ik_bench and arguments.depth < 1000:
                time_fork(times, arguments.ik_bench, path, arguments.repeats)
            time_in_turns(times, models, arguments.repeats - arguments.repeats // 2)
            report(kind, times)


if __name__ == "__main__":
    main()
