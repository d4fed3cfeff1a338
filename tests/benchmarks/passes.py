"""What a pass costs on our CPU kernels and on llama.cpp's, by width, by depth and beside a busy core.

python -m tests.benchmarks.passes MODEL [--depth 4096] [--busy] [--reference F16_MODEL]
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from outrider import paths
from outrider.hardware.host import usable_cores
from outrider.runtime.devices import local_backends
from outrider.runtime.kernels import build, plugin
from outrider.runtime.model import LlamaModel
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import ModelSettings

WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 128)
SHALLOW = 40


def load(stack, settings, context, own, snapshots=0):
    """`own` is a `Plugin`, or None for llama.cpp's kernels."""
    if own:
        own.enabled.value = True
    model = LlamaModel(settings, context, usable_cores(), local_backends(), snapshots=snapshots)
    if own:
        own.enabled.value = False
    return stack.enter_context(closing(model))


def milliseconds(models, widths, repeats):
    """Medians, by model and width. Each pass follows one of the same width, as in steady decoding."""
    times = np.empty((repeats, len(models), len(widths)))
    for repeat, column, row in np.ndindex(repeats, len(widths), len(models)):
        model, width = list(models.values())[row], widths[column]
        depth = len(model.tokens)
        for _ in range(2 if width <= 8 else 1):
            began = time.perf_counter()
            model.decode(list(range(100, 100 + width)), width if width <= 32 else 1)
            times[repeat, row, column] = 1000 * (time.perf_counter() - began)
            model.rewind(depth)
    return dict(zip(models, np.median(times, axis=0), strict=True))


def table(title, times, widths):
    print(f"{title:22}" + "".join(f"{width:>8}" for width in widths))
    for name, row in times.items():
        print(f"  {name + ', ms':20}" + "".join(f"{each:8.1f}" for each in row))
        print(f"  {name + ', steps':20}" + "".join(f"{each / row[0]:8.2f}" for each in row), flush=True)


def log_probabilities(model, tokens):
    model.rewind(0)
    rows = [model.decode(tokens[start : start + 4], 4).astype(float) for start in range(0, len(tokens), 4)]
    logits = np.concatenate(rows)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--kernels", nargs="+", default=[*plugin.usable_variants(), "stock"])
    parser.add_argument("--depth", type=int, help="also time passes this many tokens deep")
    parser.add_argument("--busy", action="store_true", help="also time them while a program holds a core")
    parser.add_argument("--reference", type=Path, help="also give the divergence from this F16 model")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        context = (arguments.depth or 256) + 256
        models = {
            name: load(
                stack,
                ModelSettings(arguments.model, 0),
                context,
                name != "stock" and plugin.Plugin(build.library_path(name)),
            )
            for name in arguments.kernels
        }
        for model in models.values():
            model.read(list(range(100, 100 + SHALLOW)))
        shallow = milliseconds(models, arguments.widths, arguments.repeats)
        table(f"{SHALLOW} tokens deep", shallow, arguments.widths)
        few = (1, 4, 8)
        if arguments.busy:
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
                try:
                    table("beside a busy core", milliseconds(models, few, arguments.repeats), few)
                finally:
                    hog.kill()
        if arguments.depth:
            for name, model in models.items():
                began = time.perf_counter()
                model.read(list(range(100, 100 + arguments.depth - SHALLOW)))
                print(f"{name} read {arguments.depth / (time.perf_counter() - began):.0f} tokens a second")
            deep = milliseconds(models, few, arguments.repeats)
            table(f"{arguments.depth} tokens deep", deep, few)
            for name, model in models.items():
                held = model.placements[0]
                growth = (held.weights_mib + held.cache_mib * arguments.depth / context) / held.weights_mib
                cost = deep[name][0] / shallow[name][0]
                print(f"{name}: a step is {cost:.2f}x as dear, for {growth:.2f}x the bytes")
        if arguments.reference:
            reference = load(stack, ModelSettings(arguments.reference, 0), 512, None)
            text = paths.resource("when-a-draft-helps.md").read_text(encoding="utf-8")
            tokens = Vocabulary(reference.handle).tokenize(text, markers=False)[:400]
            truth = log_probabilities(reference, tokens)
            for name, model in models.items():
                divergence = (np.exp(truth) * (truth - log_probabilities(model, tokens))).sum(axis=1).mean()
                print(f"{name}: KL divergence {divergence:.4f} over {len(tokens)} tokens")


if __name__ == "__main__":
    main()
