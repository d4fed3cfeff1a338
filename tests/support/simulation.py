"""A fake clock and fake models, to test the algorithm deterministically."""

from dataclasses import dataclass

import numpy as np

from outrider.decoding.costs import CostCurve, calibrate
from outrider.decoding.drafter import Drafter, FixedGuesser
from outrider.decoding.loop import Guesser, generate
from outrider.decoding.odds import Odds
from outrider.decoding.planner import Planner
from outrider.decoding.sampling import Sampler
from outrider.settings import Sampling

VOCABULARY = 4096
GREEDY = Sampling(temperature=0)

# Seconds for a pass over so many tokens.
CURVES = {
    "flat": lambda width: 0.040 + 0.0003 * width,
    "steep": lambda width: 0.016 + 0.023 * width,
    "stepped": lambda width: 0.012 + 0.050 * (width // 4) + 0.035 * (width % 4),
}


def small_draft(width):
    return 0.0035 + 0.0005 * width


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


class FakeModel:
    """`row(position)` gives the logits for the token at that position."""

    context_size = 100_000

    def __init__(self, row, cost, clock, vocabulary_size=VOCABULARY, free_rewind=512, jitter=0.05):
        self.row, self.cost, self.clock, self.jitter = row, cost, clock, jitter
        self.vocabulary_size, self.free_rewind = vocabulary_size, free_rewind
        self.tokens, self.widths, self._saved = [], [], 0
        self._random = np.random.default_rng(0)

    def decode(self, tokens, rows):
        self.clock.now += self.cost(len(tokens)) * self._random.lognormal(0, self.jitter)
        self.tokens += tokens
        self.widths.append(len(tokens))
        return np.array([self.row(len(self.tokens) - back) for back in reversed(range(rows))])

    def read(self, tokens, *_, **__):
        return self.decode(tokens, 1)[0]

    def checkpoint(self):
        self._saved = len(self.tokens)

    def rewind(self, length):
        if length < len(self.tokens):
            del self.tokens[length if self.free_rewind else min(self._saved, length) :]


def peaked(token, height=30.0, size=VOCABULARY):
    row = np.zeros(size, np.float32)
    row[token] = height
    return row


def fresh_text(length, seed=0):
    """Nothing in it can be copied."""
    return np.random.default_rng(seed).permutation(VOCABULARY)[:length].tolist()


def draft_rows(text, agreement):
    """Right with the chance `agreement(position)`. Its confidence gives nothing away."""
    luck = np.random.default_rng(1).random(len(text) + 100)

    def row(position):
        token = text[position % len(text)]
        logits = peaked(token if luck[position] < agreement(position) else (token + 1) % VOCABULARY, 4.0)
        if agreement(position):
            logits[token] += 0.1  # as with real drafts, a miss still has it among the runners-up
        return logits

    return row


@dataclass
class Outcome:
    steps: list
    times: list

    @property
    def tokens(self):
        return [token for step in self.steps for token in step.tokens]

    @property
    def seconds(self):
        return self.times[-1] - self.times[0]


def simulate(main, draft, prompt, count, speculation, sampling=GREEDY, capped=True, odds=None):
    """Without `capped`, the planner is not told how long the answer will be."""
    clock, costs, draft_costs = main.clock, CostCurve(), CostCurve()
    calibrate(main, costs, [(width, 1) for width in (1, 4, 2, 8, 1, 3, 16, 5, 6, 12)], 2.2, clock)
    sampler, drafter = Sampler(sampling, sampling.seed or 0), None
    if draft:
        calibrate(draft, draft_costs, [(width, 1) for width in (1, 1, 2, 4, 1, 8, 32, 3, 96)], 0.6, clock)
        drafter = Drafter(draft, main, sampler, draft_costs, costs, clock)
    if speculation == "auto":
        guesser = Planner(main, costs, odds or Odds(), drafter)
    else:
        guesser = FixedGuesser(drafter, speculation) if speculation else Guesser()
    outcome, made = Outcome([], []), 0
    for step in generate(main, prompt, sampler, guesser, (), count if capped else None, clock):
        outcome.steps.append(step)
        outcome.times.append(clock())
        if (made := made + len(step.tokens)) >= count:
            break
    return outcome


def run(
    text, prompt_length, speculation, cost, agreement=None, draft_cost=small_draft, free_rewind=512, **options
):
    """Have a main model write the rest of `text`."""
    clock = FakeClock()
    main = FakeModel(
        lambda position: peaked(text[position % len(text)]), cost, clock, free_rewind=free_rewind
    )
    draft = FakeModel(draft_rows(text, agreement), draft_cost, clock) if agreement else None
    outcome = simulate(main, draft, text[:prompt_length], len(text) - prompt_length, speculation, **options)
    assert outcome.tokens[: len(text) - prompt_length] == text[prompt_length:]
    return outcome
