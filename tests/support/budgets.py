"""Shorthands for asking whether published models fit imagined cards."""

import io
from functools import cache
from pathlib import Path

from outrider.decoding.records import Activity, Origin
from outrider.fit.estimate.plan import Question
from outrider.hardware.cards import find_card, imagine
from outrider.hardware.device import HOST_ID, Device
from outrider.models.gguf.header import parse_header
from outrider.models.gguf.info import describe_model
from outrider.records import Answer, PromptFacts, Round
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.units import GIB
from tests.support.shapes import PUBLISHED
from tests.support.sparse import header_bytes, write_sparse


def describe(blueprint, name="model"):
    header, size = header_bytes(blueprint)
    return describe_model([parse_header(io.BytesIO(header), size)], Path(f"/nowhere/{name}.gguf"))


@cache
def published(name):
    return describe(PUBLISHED[name], name)


def write_published(folder, *names):
    return [write_sparse(folder / f"{name}.gguf", PUBLISHED[name]) for name in names]


def host(free_gib=64, total_gib=None):
    return Device(
        HOST_ID, "System memory", "host", int((total_gib or free_gib) * GIB), int(free_gib * GIB), 50.0
    )


def cards(*names):
    return imagine([find_card(name) for name in names])


def question(main, draft=None, context=None, devices=None, memory=None, **main_settings):
    """On one RTX 3090, unless other devices are given."""
    main, draft = published(main), draft and published(draft)
    settings = LoadSettings(
        ModelSettings(main.path, **main_settings), draft and ModelSettings(draft.path), context
    )
    return Question(
        main, draft, settings, (*(cards("RTX 3090") if devices is None else devices), memory or host())
    )


def steady_answer(seconds, guesses=0, piece="word"):
    """Thirty rounds of that many seconds each, a quarter of them the draft's when it guesses."""
    drafting = seconds / 4 if guesses else 0
    kept = ((0,) * (guesses + 1), (piece,) * (guesses + 1), (Origin.DRAFT,) * guesses, guesses)
    rounds = tuple(
        Round(*kept, index * seconds, drafting, seconds - drafting, Activity.OFF) for index in range(30)
    )
    facts = PromptFacts(1, 1, 0, False, (seconds,) * (guesses + 1))
    return Answer(rounds, "end", facts, Sampling(), "auto" if guesses else "off", 1, ())


def hide_other_programs(folder, monkeypatch):
    """Point the library away from the models that this machine's user has. Returns the new home folder."""
    home = folder / "user"
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LLAMA_CACHE", str(home / "llama-cache"))
    monkeypatch.setenv("OLLAMA_MODELS", str(home / "ollama"))
    return home
