"""A simulation of cards: recorded answers, the real draft, and clocks that follow cost curves.

python -m tests.benchmarks.replay MAIN.gguf DRAFT.gguf WORKLOADS [--json]

Gains are over plain decoding, after the first token. Our own work between passes counts, by the processor
time of its thread, and is hidden where it runs beside a card. The server's own work is left out.
The server's draft has read the prompt by then. Auto's pays for that, or else has read ahead, as while typing.
"""

import argparse
import json
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from operator import truediv
from pathlib import Path
from statistics import geometric_mean

from outrider import paths
from outrider.measure.workloads import read_workloads
from outrider.runtime.devices import local_backends
from outrider.runtime.kernels import choice
from outrider.runtime.model import LlamaModel
from outrider.settings import ModelSettings
from tests.benchmarks.replay.cards import CARDS, PROCESSOR, measured
from tests.benchmarks.replay.recording import Draft, Memo, record
from tests.benchmarks.replay.server import DEFAULT, PLAIN, RULES, server_rounds, server_seconds
from tests.benchmarks.replay.stand_ins import answer_seconds

CONTEXT = 4096


def gain(traces, plain, seconds):
    """Each kind of work counts alike. A prompt's kind is its name up to the first dash."""
    kinds = defaultdict(list)
    for trace, *pair in zip(traces, plain, seconds, strict=True):
        kinds[trace.name.partition("-")[0]].append(pair)
    return geometric_mean(sum(off for off, _ in runs) / sum(on for _, on in runs) for runs in kinds.values())


def replay(cards, traces, draft, own_time):
    ways = {"off": ("off", False), "auto": ("auto", False), "ahead": ("auto", True)}
    runs = {
        (name, way): answer_seconds(card, traces, draft, *ways[way], own_time)
        for name, card in cards.items()
        for way in ways
    }
    seconds, rounds = defaultdict(list), defaultdict(list)
    for trace in traces:
        for key, run in runs.items():
            seconds[key].append(next(run))
        for rule in (PLAIN, *RULES):
            rounds[rule].append(server_rounds(rule, trace, draft))
    for name, card in cards.items():
        off, auto, ahead = (seconds[name, way] for way in ways)
        plain = list(server_seconds(card, rounds[PLAIN]))
        server = {rule: gain(traces, plain, server_seconds(card, rounds[rule])) for rule in RULES}
        figures = {
            "simulated": True,
            "auto": gain(traces, off, auto),
            "server_default": server[DEFAULT],
            "server_best": max(server.values()),
            "auto_worst_prompt": min(map(truediv, off, auto)),
            "auto_read_ahead": gain(traces, off, ahead),
        }
        yield name, figures


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("main", "draft", "workloads"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--cards", nargs="+", choices=CARDS | PROCESSOR, default=list(CARDS))
    parser.add_argument("--measured", type=Path, help="the output of tests.benchmarks.card, in their place")
    parser.add_argument("--stall", type=float, default=0, help="seconds for the first use of each width")
    parser.add_argument("--change", type=float, default=0, help="plain steps for a change of width")
    parser.add_argument("--no-own-time", action="store_true", help="count the passes alone")
    parser.add_argument("--cache", type=Path, default=paths.cache_folder() / "replay")
    parser.add_argument("--threads", type=int, default=2)
    asked = parser.parse_args(words)
    changes = {"stall": asked.stall} | ({"change": (asked.change,)} if asked.change else {})
    cards = {name: replace((CARDS | PROCESSOR)[name], **changes) for name in asked.cards}
    if asked.measured:
        try:
            cards = {"measured": measured(asked.measured)}
        except (OSError, ValueError, LookupError, TypeError) as error:
            parser.error(f"{asked.measured} is not an output of tests.benchmarks.card: {error!r}")

    choice.use("own", asked.threads, 0)

    def opened(path):
        return closing(LlamaModel(ModelSettings(path, 0), CONTEXT, asked.threads, local_backends()))

    with opened(asked.main) as model:
        recorded = record(model, read_workloads(asked.workloads), Memo(asked.cache, asked.main))
        traces = [trace for trace in recorded if trace.answer]
    if not traces:
        parser.error("every answer was empty, so there is nothing to replay")
    memo = Memo(asked.cache, asked.draft)
    with opened(asked.draft) as model:
        try:
            results = dict(replay(cards, traces, Draft(model, memo), not asked.no_own_time))
        finally:
            memo.save()
    if asked.json:
        print(json.dumps(results))
        return
    print(f"Simulated, not measured: gains over plain decoding on {len(traces)} answers")
    headings = "Auto", "server", "its best", "Auto / best", "worst prompt", "read ahead", "/ best"
    print(f"{'':12}", *(f"{each:>12}" for each in headings))
    for name, each in results.items():
        _, auto, default, best, worst, ahead = each.values()
        gains = auto, default, best, auto / best, worst, ahead, ahead / best
        print(f"{name:12}", *(f"{each:11.3f}x" for each in gains))


if __name__ == "__main__":
    main()
