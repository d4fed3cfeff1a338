"""Fits the starting weights in decoding/planning/odds.py, on prompts that the benchmark does not use.

python -m tests.benchmarks.fit_odds MAIN.gguf DRAFT.gguf
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from outrider import paths
from outrider.decoding.planning.acceptance import RANKS, Acceptance, ranked
from outrider.decoding.planning.odds import PRIORS, Odds
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.decoding.records import Origin
from outrider.measure.workloads import read_workloads
from tests.benchmarks.replay.recording import Draft, Memo, record
from tests.support.runtime import opened

RIDGE = 0.3


def examples_of(traces, draft):
    """The clues of every candidate at every place, and whether it was right."""
    acceptance = Acceptance(Odds())
    for trace in traces:
        text, copier = list(trace.prompt), NgramProposer()
        for token, (ids, logits) in zip(trace.answer, draft.along(trace), strict=False):
            row = np.linspace(-100, -90, draft.vocabulary_size, dtype=np.float32)
            row[ids] = logits
            copies = [acceptance.score(*each, Origin.COPY) for each in copier.propose(text, len(text))]
            copy = max(copies, key=lambda each: each.chance, default=None)
            weighed = acceptance.weigh(ranked(*trace.sampler.ranking(row, text, RANKS)), copy, 0)
            yield from ((each.clues, each.token == token) for each in copies + weighed)
            text.append(token)


def report(examples):
    """Logistic regression by Newton's method."""
    names = [(name, level) for name, weights in PRIORS.items() for level in range(len(weights))]
    terms = np.array([[name in clues for name in names] for clues, _ in examples], float)
    kept, weights = np.array([kept for _, kept in examples], float), np.zeros(len(names))
    for _ in range(20):
        chance = 1 / (1 + np.exp(-terms @ weights))
        curvature = (terms.T * chance * (1 - chance)) @ terms + RIDGE * np.eye(len(names))
        weights += np.linalg.solve(curvature, terms.T @ (kept - chance) - RIDGE * weights)
    counts = Counter(clue for clues, _ in examples for clue in clues)
    for name in PRIORS:
        own = [index for index, clue in enumerate(names) if clue[0] == name]
        print(f"{name}: {weights[own].round(1).tolist()} from {[counts[names[index]] for index in own]}")


if __name__ == "__main__":
    main_path, draft_path, cache = Path(sys.argv[1]), Path(sys.argv[2]), paths.cache_folder() / "replay"
    workloads = read_workloads(Path(__file__).with_name("tuning-prompts.jsonl"))
    with opened(main_path) as main, opened(draft_path) as small:
        report(list(examples_of(record(main, workloads, Memo(cache, main_path)), Draft(small, {}))))
