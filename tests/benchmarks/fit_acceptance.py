"""Refits resources/acceptance.json, the planner's starting weights, on prompts that no benchmark uses.

python -m tests.benchmarks.fit_acceptance MAIN.gguf DRAFT.gguf
"""

import json
import sys
from pathlib import Path

import numpy as np

from outrider import paths
from outrider.decoding.planner.acceptance import Acceptance, starting_weights
from outrider.decoding.proposers.base import RANKS, ranked
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.measure.workloads import read_workloads
from outrider.runtime.kernels import choice
from tests.benchmarks.replay.recording import Draft, Memo, Recorded, record
from tests.support.runtime import opened

RIDGE = 4.0  # the pull towards the present weights


def examples(traces, draft, drafted):
    """The features of every copy, or of every `drafted` candidate, and whether it was right."""
    acceptance = Acceptance()
    for trace in traces:
        copier, sampler = NgramProposer(trace.prompt, piece=draft.piece), Recorded(trace)
        text = trace.prompt + trace.answer[:1]
        for row, token in zip(draft.logits(trace)[1:], trace.answer[1:], strict=False):
            scored = acceptance.score_copies(copier.propose(text, len(text)))
            if drafted:
                scored = acceptance.score_drafted(ranked(sampler.ranking(row, text, RANKS)), scored)
            yield from ((each.features, each.token == token) for each in scored)
            text.append(token)


def fitted(examples, start):
    """Logistic regression by Newton's method. Where examples are few, a weight stays near its `start`."""
    names = sorted({name for features, _ in examples for name in features})
    terms = np.array([[name in features for name in names] for features, _ in examples], float)
    right = np.array([right for _, right in examples], float)
    weights = before = np.array([start.get(name, 0.0) for name in names])
    for _ in range(20):
        chance = 1 / (1 + np.exp(-terms @ weights))
        curvature = (terms.T * chance * (1 - chance)) @ terms + RIDGE * np.eye(len(names))
        weights = weights + np.linalg.solve(
            curvature, terms.T @ (right - chance) - RIDGE * (weights - before)
        )
    return dict(zip(names, (weights.round(1) + 0).tolist(), strict=True))


def fit(traces, draft):
    """Copies first: a drafted candidate's features include their chances."""
    weights = starting_weights()
    for drafted in (False, True):
        weights.update(fitted(list(examples(traces, draft, drafted)), weights))
    text = json.dumps({name: weight for name, weight in weights.items() if weight}, indent=0, sort_keys=True)
    paths.resource("acceptance.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main_path, draft_path, cache = Path(sys.argv[1]), Path(sys.argv[2]), paths.cache_folder() / "replay"
    choice.use("own", 2, 0)  # NumPy counts more of a ranking's tail, which shifts the confidences a little
    workloads = read_workloads(Path(__file__).with_name("tuning-prompts.jsonl"))
    with opened(main_path) as main, opened(draft_path) as small:
        fit(list(record(main, workloads, Memo(cache, main_path))), Draft(small, Memo(cache, draft_path)))
