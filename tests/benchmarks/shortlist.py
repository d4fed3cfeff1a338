"""What the shortlist costs a draft in agreement, and saves of its step, in several languages.

python -m tests.benchmarks.shortlist MAIN.gguf DRAFT.gguf [--tokens 160]

The main model writes each answer. Two copies of the draft guess every token of it, one with the shortlist.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from outrider.decoding.sampling import Sampler
from outrider.runtime.kernels import plugin
from outrider.runtime.shortlist import AdaptiveShortlist
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import ModelSettings, Sampling
from tests.benchmarks.passes import load

PROMPTS = {
    "English": "Describe how a canal lock works, and what can go wrong with one.",
    "Code": "Write a Python module that merges overlapping calendar events, with tests.",
    "French": "Explique en détail comment on fabrique le fromage de chèvre.",
    "Russian": "Подробно расскажи, как устроено метро в большом городе.",
    "Chinese": "请详细介绍茶叶的制作过程。",
}
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
ROUND = 3  # tokens between two updates of the list


def follow(main, drafts, text, count):
    """For each token and draft: whether it guessed the token, and its seconds."""
    shortlist = AdaptiveShortlist(drafts[1].kernels, drafts[1].vocabulary_size)
    sampler, outcomes = Sampler(Sampling(), 0), []
    for model in (main, *drafts):
        model.rewind(0)
        model.read(text[:-1])
    for place in range(count):
        logits = main.decode(text[-1:], 1)[0]
        token = sampler.pick(logits, text)
        for draft in drafts:
            began = time.perf_counter()
            row = draft.decode(text[-1:], 1)[0]
            seconds = time.perf_counter() - began
            outcomes.append((sampler.ranking(row, text, 1)[0][0] == token, seconds))
        text.append(token)
        if place % ROUND == 0:
            shortlist.update(text, logits)
    return np.array(outcomes).reshape(count, len(drafts), 2)[1:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("main", type=Path)
    parser.add_argument("draft", type=Path)
    parser.add_argument("--tokens", type=int, default=160)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        paths, size = (arguments.main, arguments.draft, arguments.draft), arguments.tokens + 256
        main, *drafts = (load(stack, ModelSettings(path, 0), size, plugin.installed()) for path in paths)
        print(f"{'':8}{'agreement':>10}{'listed':>8}{'step, ms':>10}{'listed':>8}")
        for name, prompt in PROMPTS.items():
            text = Vocabulary(main.handle).tokenize(TURN.format(prompt), True)
            outcomes = follow(main, drafts, text, arguments.tokens)
            agreement, step = outcomes[..., 0].mean(axis=0), 1000 * np.median(outcomes[..., 1], axis=0)
            print(f"{name:8}{agreement[0]:10.1%}{agreement[1]:8.1%}{step[0]:10.2f}{step[1]:8.2f}", flush=True)
