"""Real llama.cpp in the test's own process, for tests below the engine."""

from contextlib import closing

import numpy as np

from outrider.decoding.decoder import Decoder
from outrider.decoding.drafting import TimedDrafter
from outrider.decoding.planner.costs import CostCurve
from outrider.decoding.proposers.draft import DraftProposer
from outrider.decoding.sampling import Sampler
from outrider.runtime.devices import local_backends
from outrider.runtime.model import LlamaModel
from outrider.settings import ModelSettings
from tests.support.simulation import CURVES, GREEDY, FakeClock, small_draft


def opened(path, context=1024, kv_type="f16", **options):
    return closing(LlamaModel(ModelSettings(path, 0, kv_type), context, 1, local_backends(), **options))


class OnFakeClock:
    """A real model at a made-up pace, so that Auto plans the same rounds on every run, and does guess."""

    def __init__(self, model, cost, clock):
        self._model, self._cost, self._clock = model, cost, clock
        self.decoded = 0

    def __getattr__(self, name):
        return getattr(self._model, name)

    def submit(self, tokens, *more):
        self._spend(tokens)
        self._model.submit(tokens, *more)

    def decode(self, tokens, *more):
        self.submit(tokens, *more)
        return self.wait()

    def read(self, tokens, *arguments, **options):
        self._spend(tokens)
        return self._model.read(tokens, *arguments, **options)

    def _spend(self, tokens):
        self.decoded += len(tokens)
        self._clock.now += self._cost(len(tokens))


def told(cost):
    """Not calibrated, because that would empty the model's cache."""
    costs = CostCurve()
    for width in (1, 4, 16, 64):
        costs.calibrate(width, cost(width))
    return costs


def paced_draft(draft, main, clock):
    drafter = DraftProposer(OnFakeClock(draft, small_draft, clock), main.vocabulary_size)
    return TimedDrafter(drafter, told(small_draft), clock)


def paced_decoder(main, timed_draft, clock):
    return Decoder(OnFakeClock(main, CURVES["flat"], clock), told(CURVES["flat"]), timed_draft, clock)


def steps_of(main, draft, prompt, count, speculation, sampling=GREEDY, end_tokens=()):
    clock = FakeClock()
    decoder = paced_decoder(main, draft and paced_draft(draft, main, clock), clock)
    return decoder.answer(prompt, Sampler(sampling, sampling.seed or 0), speculation, end_tokens, count)


def tokens_of(steps):
    return [token for step in steps for token in step.tokens]


def plain_greedy(path, prompt, count):
    """One token at a time through the bindings' own class: the tokens, and the smallest lead of any."""
    from llama_cpp import Llama, llama_get_logits_ith

    with closing(Llama(str(path), n_ctx=1024, n_threads=1, n_threads_batch=1, verbose=False)) as model:
        tokens, leads = [], []
        model.eval(prompt)
        for _ in range(count):
            row = np.ctypeslib.as_array(llama_get_logits_ith(model.ctx, -1), (model.n_vocab(),))
            second, first = np.sort(row)[-2:]
            leads.append(first - second)
            tokens.append(int(row.argmax()))
            model.eval(tokens[-1:])
    return tokens, min(leads)
