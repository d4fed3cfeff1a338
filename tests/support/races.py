"""Races built from written-out rounds, so that no verdict depends on a clock; and a rewind that is broken."""

from datetime import UTC, datetime
from pathlib import Path

from outrider.decoding.records import Activity, Origin
from outrider.measure.results.records import Draft, Duel, Race, Run, Setup, Task, Trial, Tuning
from outrider.prompting.message import Message, Prompt
from outrider.records import Answer, Loaded, Placement, PromptFacts, Round
from outrider.settings import LoadSettings, ModelSettings, Sampling

MAIN, DRAFT = ModelSettings(Path("main.gguf"), 0), ModelSettings(Path("draft.gguf"), 0)
LOADED = Loaded(
    LoadSettings(MAIN, DRAFT, 1024, 2),
    (Placement("CPU", "CPU", 3, 1000, 100, 10),),
    (Placement("CPU", "CPU", 3, 90, 8, 2),),
    True,
    False,
)
SETUP = Setup(
    datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "0.1.0", "0.3.38", "Linux", ("Chip",), "Big", "Small", LOADED
)


def task(text="ba be bi", tokens=40, temperature=0.0, seed=1):
    return Task("prompt", Prompt((Message("user", text),)), Sampling(temperature, seed=seed), tokens)


def answer(rounds=20, *, guesses=0, kept=0, draft=0.0, check=0.1, read=1.0, first_draft=0.0, **rest):
    """Like rounds after the prompt's read. Token n has the id n. `rest` takes stop, activity and origin."""
    activity, origin = rest.get("activity", Activity.FIXED), rest.get("origin", Origin.DRAFT)
    made = [Round((0,), ("w0",), (), 0, read, 0.0, read, activity)]
    for number in range(rounds):
        tokens = tuple(range(made[-1].tokens[-1] + 1, made[-1].tokens[-1] + kept + 2))
        drafting = draft + (0 if number else first_draft)
        times = made[-1].elapsed + drafting + check, drafting, check
        made.append(
            Round(tokens, tuple(f" w{n}" for n in tokens), (origin,) * guesses, kept, *times, activity)
        )
    facts, speculation = PromptFacts(9, 1024, 0, False), guesses or "off"
    stop = rest.get("stop", "length")
    return Answer(tuple(made), stop, facts, Sampling(seed=1), speculation, made[-1].elapsed, ("CPU",))


def race(on, off=None, copy=None, *, speculation=4, asked=None, **fields):
    """Each lane is a list of answers, one for each repeat. Off takes 0.1 s a token unless it is given."""
    lanes = {"off": off or [answer()] * len(on), "on": on} | ({"copy": copy} if copy else {})
    runs = tuple(Run(lane, repeat, each) for lane in lanes for repeat, each in enumerate(lanes[lane]))
    return Race(SETUP, asked or task(), speculation, tuple(lanes), len(on), runs, **fields)


def duels(prose, code):
    """With these gains in the middle repeat."""
    return tuple(
        Duel(work, tuple((10 * gain * luck, 10.0) for luck in (0.99, 1, 1 / 0.99)))
        for work, gain in (("prose", prose), ("code", code))
    )


def tuning(duels=(), **speeds):
    """Measured speeds, by off, copy, auto and four (with the duels). Lengths 5 to 9 are only predicted."""
    draft = Draft("Small", DRAFT, 100.0, 0.8)
    speeds = {"off": 10.0, "copy": 11.0, "auto": 15.0, "four": 20.0} | speeds
    trials = (
        Trial(None, "off", None, (speeds["off"],)),
        Trial(None, "copy", None, (speeds["copy"],)),
        Trial(draft, "auto", None, (speeds["auto"],)),
        Trial(draft, 4, 19.0, (speeds["four"],), duels=duels),
        *(Trial(draft, length, 23.0 - length) for length in range(5, 10)),
    )
    return Tuning(SETUP, task(), trials)


def break_rewind(session):
    """For `Call`: from now on, a rejected guess stays in the main cache, in the last token's place."""
    model = session.models.main.model

    def rewind(length):
        rejected = model.tokens[length : length + 1]
        type(model).rewind(model, length - 1 if length and rejected else length)
        if length and rejected:
            model.decode(rejected, 1)

    model.rewind = rewind


def mend_rewind(session):
    del session.models.main.model.rewind
