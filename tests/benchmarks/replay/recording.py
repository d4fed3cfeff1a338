"""What the real models say, asked once and kept in a cache folder."""

import hashlib
import pickle
import time
from dataclasses import dataclass

import numpy as np

from outrider.decoding.loop import Policy, speculate
from outrider.decoding.model import shared_length
from outrider.decoding.sampling import Sampler, top_ids
from outrider.prompting.builder import PromptBuilder
from outrider.prompting.message import Message, Prompt
from outrider.runtime.kernels.sampling import short_cut
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import MAX_CHECK_ROWS, Sampling
from tests.support.runtime import tokens_of

ANSWER_TOKENS, SEED = 128, 1
CANDIDATES = Sampling().top_k


@dataclass(frozen=True)
class Trace:
    name: str
    temperature: float
    prompt: list[int]
    answer: list[int]
    end_tokens: frozenset[int]

    @property
    def sampler(self):
        return Sampler(Sampling(temperature=self.temperature), SEED, short_cut=short_cut)


class Memo(dict):
    """Of one model file. It holds only what this benchmark wrote."""

    def __init__(self, folder, path):
        with path.open("rb") as file:
            digest = hashlib.sha256(file.read(2**24)).hexdigest()[:16]
        self._file = folder / f"{path.stem}-{digest}.pickle"
        super().__init__(pickle.loads(self._file.read_bytes()) if self._file.exists() else {})

    def save(self):
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_bytes(pickle.dumps(dict(self)))


def record(main, workloads, memo):
    vocabulary = Vocabulary(main.handle)
    builder = PromptBuilder(vocabulary, main.context_size)
    for workload in workloads:
        prompt = list(builder.build(Prompt((Message("user", workload.prompt),))).tokens)
        temperature = Sampling().temperature if workload.temperature is None else workload.temperature
        if (key := (temperature, *prompt)) not in memo:
            sampler = Sampler(Sampling(temperature=temperature), SEED)
            steps = speculate(
                main, prompt, sampler, Policy(), vocabulary.end_tokens, ANSWER_TOKENS, time.time
            )
            memo[key] = tokens_of(steps)
            memo.save()
        yield Trace(workload.name, temperature, prompt, memo[key], vocabulary.end_tokens)


class Draft:
    """The real draft's best tokens and their logits, after any text."""

    def __init__(self, model, memo):
        self._model, self._memo = model, memo
        self.vocabulary_size, self.piece = model.vocabulary_size, Vocabulary(model.handle).piece

    def top(self, text, future=()):
        """`future` is likely to be asked about next, and costs little in the same pass."""
        if (key := hash(tuple(text))) not in self._memo:
            model, whole = self._model, [*text, *future[: MAX_CHECK_ROWS - 1]]
            model.rewind(min(shared_length(model.tokens, text), len(text) - 1))
            if len(whole) - len(model.tokens) > MAX_CHECK_ROWS:
                model.read(text[len(model.tokens) : -1])
            rows = model.decode(whole[len(model.tokens) :], len(whole) - len(text) + 1)
            for end, row in enumerate(rows, len(text)):
                ids = top_ids(row, CANDIDATES)
                self._memo.setdefault(hash(tuple(whole[:end])), (ids.astype(np.int32), row[ids]))
        return self._memo[key]

    def along(self, trace):
        whole = trace.prompt + trace.answer
        return [self.top(whole[:end], whole[end:]) for end in range(len(trace.prompt), len(whole) + 1)]
