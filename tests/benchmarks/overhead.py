"""Our own work for each token, outside llama.cpp, at a 152k vocabulary and default sampling.

python -m tests.benchmarks.overhead [TOKENS [REPEATS]]

The real loop, planner and events run over stand-in models that hand out prepared logits. Time inside
the stand-ins is taken out, and the work that is done while a card computes is given apart. They report a
card's costs, so that Auto drafts and copies as it would there. A head has the draft's logits and costs, and
is handed hidden rows as wide as a 27B model's: one for each token (mtp), or five (block).
"""

import multiprocessing
import sys
import time
from types import SimpleNamespace

import numpy as np

from outrider.decoding.model import ON_CARD, side_by_side
from outrider.decoding.proposers.head import HeadProposer
from outrider.engine.child import answering
from outrider.engine.requests import Generate
from outrider.prompting.builder import BuiltPrompt
from outrider.prompting.message import Prompt
from outrider.prompting.segments import Segments
from outrider.runtime.kernels import choice
from outrider.runtime.kernels.sampling import quick_sampler
from outrider.settings import Sampling
from tests.support.simulation import CURVES, FakeClock, FakeModel, decoder_of, small_draft

VOCABULARY, ANSWER_TOKENS, REPEATS, ROWS = 151_936, 1000, 5, 400
WIDTH, HEADS = 5120, {"mtp": ((-1,), 31), "block": ((1, 2, 3, 4, 5), 7)}  # taps and depth


class StandIn(FakeModel):
    def __init__(self, table, cost, clock):
        super().__init__(None, cost, clock, VOCABULARY, jitter=0)
        self.table, self.inside, self.meanwhile = table, 0.0, 0.0
        self.out, self.rows = np.empty((32, VOCABULARY), np.float32), np.ones((32, WIDTH), np.float32)

    def submit(self, tokens, rows, parents=()):
        self._began = time.perf_counter()
        super().submit(tokens, rows, parents)
        self._submitted = time.perf_counter()

    def wait(self):
        self.meanwhile += time.perf_counter() - self._submitted
        self.inside += time.perf_counter() - self._began
        return super().wait()

    def logits(self, positions):
        for index, position in enumerate(positions):
            self.out[index] = self.table[position % ROWS]  # as llama.cpp writes its output buffer
        return self.out[: len(positions)]

    def hidden(self, layers, kept):
        return side_by_side([self.rows for _ in layers], kept)


class StandInHead:
    first_entry, has_entries, rewrites_last, strayed = 0, True, False, False

    def __init__(self, kind, draft):
        (self.taps, self.depth), self.is_block, self._draft = HEADS[kind], kind == "block", draft
        self.width = WIDTH * len(self.taps)

    def cut(self, index):
        pass

    def read(self, index, tokens, rows):
        self._draft.clock.now += small_draft(len(rows))

    def begin(self, index, tokens, rows, most):
        self.read(index, tokens, rows)
        self._position = index + len(rows) + 1
        return self._logits()

    def step(self, token):
        self._draft.clock.now += 0 if self.is_block else small_draft(1)
        self._position += 1
        return self._logits()

    def _logits(self):
        began = time.perf_counter()
        row = self._draft.logits([self._position])[0]
        self._draft.inside += time.perf_counter() - began
        return row


def drain(connection):
    while connection.recv_bytes():
        pass


def measure(tables, context, guesser, connection, tokens):
    answering.clock = clock = FakeClock()
    models = StandIn(tables[0], CURVES["flat"], clock), StandIn(tables[1], small_draft, clock)
    models[0].traits = ON_CARD
    decoder = decoder_of(*models)
    if guesser in HEADS:
        decoder.draft.drafter = HeadProposer(StandInHead(guesser, models[1]), models[0].context_size)
    prompt = np.random.default_rng(1).integers(0, 3000, context).tolist()
    for model in models:
        model.tokens, model.inside = prompt[:-1], 0.0  # an earlier turn has read it
    vocabulary = SimpleNamespace(
        end_tokens=frozenset(), end_texts=frozenset(), adds_space=False, piece=lambda _: b" word"
    )
    request = Generate(Prompt(()), Sampling(seed=1), "off" if guesser == "off" else "auto", tokens)
    began = time.perf_counter()
    answer = answering.write_answer(
        request, BuiltPrompt(Segments((prompt,)), 0, False), 0, decoder, vocabulary, (), connection.send
    )
    between = time.perf_counter() - began - sum(model.inside for model in models)
    return between / tokens, answer, sum(model.meanwhile for model in models) / tokens


def unfiltered_pick(table, top_p):
    """Seconds, with no top-k or min-p to narrow the field."""
    sampler, times = quick_sampler(Sampling(top_k=0, top_p=top_p, min_p=0), 1), []
    for position, row in enumerate(table):
        began = time.perf_counter()
        sampler.pick(row, range(position))
        times.append(time.perf_counter() - began)
    return np.mean(times)


def main(tokens=ANSWER_TOKENS, repeats=REPEATS):
    print(f"Sampling with {choice.use('own', 1, 0).kernels} kernels")
    random = np.random.default_rng(0)
    table = random.standard_normal((ROWS, VOCABULARY), np.float32)
    flat = {top_p: unfiltered_pick(table, top_p) for top_p in (1, 0.95)}
    for row in table:
        row[random.integers(0, 3000, 40)] = 14 + random.exponential(1.5, 40)
    tables = table, table + 0.7 * random.standard_normal(table.shape, np.float32)
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=drain, args=(theirs,), daemon=True).start()
    cases = [(guesser, context) for context in (1000, 8000, 32000) for guesser in ("off", "draft", *HEADS)]
    results = {case: [] for case in cases}
    for _ in range(repeats):
        for guesser, context in cases:
            results[guesser, context].append(measure(tables, context, guesser, ours, tokens))
    for (guesser, context), runs in results.items():
        between, (answer, *_), meanwhile = zip(*runs, strict=True)
        ratio = np.median(np.divide(between, [run[0] for run in results["draft", context]]))
        print(
            f"{guesser:5}{context:6} tokens: {1000 * np.median(between):.3f} ms a token, "
            f"{ratio:.2f}x a draft's, and {1000 * np.median(meanwhile):.3f} while a card computes; "
            f"{answer.accepted} of {answer.drafted} guesses kept"
        )
    for top_p, seconds in flat.items():
        peaked = 1000 * unfiltered_pick(table, top_p)
        print(f"No top-k or min-p, top-p {top_p}: {peaked:.2f} ms a pick, {1000 * seconds:.2f} if flat")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
