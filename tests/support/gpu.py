"""Tiny models whose answer a card's rounding cannot change."""

from typing import NamedTuple

import numpy as np

from outrider.decoding import calibration
from outrider.engine.requests import Generate
from outrider.prompting.message import Prompt
from outrider.runtime.vocabulary import Vocabulary
from outrider.settings import Sampling
from tests.support.runtime import opened
from tests.support.tiny import write_tiny

# Plain attention, a mixture of experts, a sliding window and two hybrids. The seeds give no near-tie.
SEEDS = {"llama": 51, "qwen3moe": 137, "gemma3": 102, "lfm2": 101, "qwen35": 11}
TEXT, COUNT = " ".join(consonant + vowel for vowel in "ae" for consonant in "bdfghklmnprstvz"), 40


class Case(NamedTuple):
    main: object
    draft: object
    prompt: list[int]
    tokens: list[int]  # the answer on the CPU


def write_case(folder, architecture):
    main, draft = (
        write_tiny(
            folder / f"{architecture}-{noise}.gguf",
            architecture,
            seed=SEEDS[architecture],
            noise=noise,
            width=128,
        )
        for noise in (0.0, 0.15)
    )
    with opened(main) as model:
        prompt, tokens = Vocabulary(model.handle).tokenize(TEXT, markers=False), []
        row = model.read(prompt)
        for _ in range(COUNT):
            assert np.diff(np.sort(row))[-1] > 0.1
            tokens.append(int(row.argmax()))
            row = model.decode(tokens[-1:], 1)[0]
    assert len(set(tokens)) > 10
    return Case(main, draft, prompt, tokens)


def request(speculation, text=TEXT, count=COUNT, **options):
    return Generate(Prompt((), raw=text), Sampling(0), speculation, count, **options)


def is_software(card):
    return "llvmpipe" in card.name


def load_unprepared(session, settings):
    """In the engine: a load that gives up on a card's kernels early, as that of a slow model does."""
    calibration._KERNEL_WIDTHS, calibration._STALLS_ALLOWED = (), 0
    session.load(settings)
