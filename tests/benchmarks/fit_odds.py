"""Fits the starting weights in decoding/planning/odds.py, on prompts that the benchmark does not use.

python -m tests.benchmarks.fit_odds MAIN.gguf DRAFT.gguf
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from outrider import paths
from outrider.decoding.planning.acceptance import RANKS, Acceptance, ranked
from outrider.decoding.planning.odds import PRIORS, Odds
from outrider.decoding.proposers.correction import Correction
from outrider.decoding.proposers.hint import PLACES
from outrider.decoding.proposers.ngram import NgramProposer
from outrider.decoding.records import Origin
from outrider.measure.workloads import read_workloads
from outrider.runtime.kernels import choice
from tests.benchmarks.replay.recording import Draft, Memo, Recorded, record
from tests.support.runtime import opened

CHAIN = 3  # guesses in a round, as a rule
RIDGE, STIFFNESS = 2.0, 20.0
ORDERED = {"match length", "own match length", "shared words", "common"}
ORDERED |= {f"{place} {name}" for place in PLACES for name in ("hint", "rise", "lead")}
ORDERED |= {"confidence", "share", "doubted level", "doubted by"}


def copy_examples(traces, piece):
    """The clues of every copy, and whether it was right, with each token at each place of a chain."""
    for trace, place in product(traces, range(len(PLACES) + 1)):
        copier, text = NgramProposer(piece=piece), trace.prompt + trace.answer[: place + 1]
        for row, token in zip(trace.rows, trace.answer[place + 1 :], strict=False):
            copier.hint(row)
            yield from ((each.clues, each.token == token) for each in copier.propose(text, len(text) - place))
            text.append(token)


def draft_examples(traces, draft):
    """The same for what a draft's guesses are weighed by. That includes the copies' odds."""
    acceptance = Acceptance(Odds())
    for trace in traces:
        copier, sampler = NgramProposer(piece=draft.piece), Recorded(trace)
        text, rows = trace.prompt + trace.answer[:1], draft.rows(trace.prompt, trace.answer)
        known, starts_round, correction = 0, True, Correction(draft.vocabulary_size)
        for written, token in enumerate(trace.answer[1:], 1):
            if starts_round:
                known = len(text)
                copier.hint(trace.rows[written - 1])
                correction.remember()
                correction.start(trace.rows[written - 1])
                correction.compare(rows[written - 1])
            copies = [acceptance.score(*each, Origin.COPY) for each in copier.propose(text, known)]
            copy = max(copies, key=lambda each: each.chance, default=None)
            ranking = sampler.ranking(rows[written].astype(np.float32), text, RANKS)
            weighed = acceptance.weigh(ranked(*correction.applied(ranking, len(text) - known)), copy, 0)
            yield from ((each.clues, each.token == token) for each in weighed)
            starts_round = weighed[0].token != token or len(text) - known == CHAIN
            text.append(token)


def penalty(name, levels):
    """Keeps a clue's weights small, or where its levels have an order, near a straight line."""
    if name not in ORDERED:
        return RIDGE * np.eye(levels)
    bends = np.diff(np.eye(levels), 2, axis=0)
    return STIFFNESS * bends.T @ bends + 0.01 * np.eye(levels)


def fitted(examples):
    """Logistic regression by Newton's method. A source's own weight stays 0, where it relaxes to."""
    seen = {clue[0] for clues, _ in examples for clue in clues[1:]}
    sizes = {name: len(weights) for name, weights in PRIORS.items() if name in seen}
    names = [(name, level) for name, size in sizes.items() for level in range(size)]
    terms = np.array([[name in clues for name in names] for clues, _ in examples], float)
    kept, weights = np.array([kept for _, kept in examples], float), np.zeros(len(names))
    places = {name: slice(start := names.index((name, 0)), start + size) for name, size in sizes.items()}
    prior = np.zeros((len(names), len(names)))
    for name, place in places.items():
        prior[place, place] = penalty(name, sizes[name])
    for _ in range(20):
        chance = 1 / (1 + np.exp(-terms @ weights))
        curvature = (terms.T * chance * (1 - chance)) @ terms + prior
        weights += np.linalg.solve(curvature, terms.T @ (kept - chance) - prior @ weights)
    return {name: tuple((weights[place].round(1) + 0).tolist()) for name, place in places.items()}


if __name__ == "__main__":
    main_path, draft_path, cache = Path(sys.argv[1]), Path(sys.argv[2]), paths.cache_folder() / "replay"
    choice.use("own", 2, 0)  # NumPy counts more of a ranking's tail, which shifts the confidences a little
    workloads = read_workloads(Path(__file__).with_name("tuning-prompts.jsonl"))
    with opened(main_path) as main, opened(draft_path) as small:
        traces, draft = (
            list(record(main, workloads, Memo(cache, main_path))),
            Draft(small, Memo(cache, draft_path)),
        )
        PRIORS.update(copies := fitted(list(copy_examples(traces, draft.piece))))
        drafts = fitted(list(draft_examples(traces, draft)))
    for name, weights in (copies | drafts).items():
        print(f'"{name}": {weights},')
