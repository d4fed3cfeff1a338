"""Whether the draft was faster, and if not, why not and what to try."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from outrider.decoding.records import Activity
from outrider.measure.results.figures import totals_of
from outrider.measure.results.ratios import Ratio
from outrider.measure.results.records import Race, held_mib
from outrider.measure.results.wording import memory_text, spread_text
from outrider.steps import Totals

Word = Literal["faster", "slower", "no clear difference", "not measured"]
Cause = Literal[
    "wrong-guesses", "slow-draft", "costly-check", "long-prompt", "nothing-to-copy", "copies-suffice"
]

# One run each has no spread, so only a difference this large counts.
_LONE_PAIR_MARGIN = 1.2
_GOOD_KEPT_SHARE = 0.85
_HIGH_TEMPERATURE = 0.7
_WRONG = "The guesses were wrong too often"
_REPEATING_WORK = "work that repeats the prompt, such as rewriting"
_PAUSES: dict[Activity, Cause] = {
    Activity.TOO_FEW_KEPT: "wrong-guesses",
    Activity.FOREIGN_HEAD: "wrong-guesses",
    Activity.DRAFT_TOO_SLOW: "slow-draft",
    Activity.CHECK_TOO_COSTLY: "costly-check",
    Activity.DRAFT_READ_TOO_COSTLY: "long-prompt",
    Activity.DRAFT_READING: "long-prompt",
    Activity.NOTHING_TO_COPY: "nothing-to-copy",
    Activity.COPIES_SUFFICE: "copies-suffice",
}
_ADVICE: dict[Cause, str] = {
    "copies-suffice": "copy guesses alone, which need no memory",
    "wrong-guesses": "a draft closer to the main model",
    "slow-draft": "a smaller or more quantised draft, on the fastest device",
    "costly-check": "the main model wholly on a graphics card, or in another quantisation",
    "long-prompt": "a longer answer, a smaller draft, or copy guesses alone",
    "nothing-to-copy": f"a draft model, or {_REPEATING_WORK}",
}


@dataclass(frozen=True, slots=True)
class RaceVerdict:
    word: Word
    headline: str
    spread: str
    reason: str
    cause: Cause | None = None
    advice: str = ""


def word_for(gain: Ratio | None) -> Word:
    if gain is None:
        return "not measured"
    low = gain.value / _LONE_PAIR_MARGIN if gain.low is None else gain.low
    high = gain.value * _LONE_PAIR_MARGIN if gain.high is None else gain.high
    return "faster" if low > 1 else "slower" if high < 1 else "no clear difference"


def judge_race(race: Race) -> RaceVerdict:
    gain, plain = race.gain(), race.speed("off")
    if gain is None or plain is None:
        if race.partial:
            return RaceVerdict(
                "not measured", "Stopped", "", "It was stopped before both lanes had finished."
            )
        reason = "The answer ended with its first token, which leaves nothing to time."
        return RaceVerdict("not measured", "Too short to time", "", reason, None, "Try a longer answer.")
    word, count = word_for(gain), len(race.pairs())
    spread = (
        f"95% range {spread_text(gain)} over {count} runs each" if count > 1 else "one run each: no spread"
    )
    totals = totals_of(race.answers("on").values())
    if not totals.guessed or (word == "faster" and not totals.kept):
        word = "no clear difference"  # no pass was saved, whatever the clock says
    sources = f"{_sources(totals)} {_why_the_draft_rested(race)}".strip() if totals.guessed else ""
    if word == "faster":
        headline = f"{gain.value:.2f}× faster" + ", by copies" * draft_sat_out(race)
        return RaceVerdict(word, headline, spread, sources)
    cause, reason = _diagnose(race, totals, 1 / plain)
    copies_were_wrong = cause == "wrong-guesses" and reason.startswith(_WRONG) and not totals.drafted
    tries = [_REPEATING_WORK if copies_were_wrong else _ADVICE[cause]]
    if cause == "wrong-guesses" and race.task.sampling.temperature >= _HIGH_TEMPERATURE:
        reason += f" A temperature of {race.task.sampling.temperature:g} makes the text harder to guess."
        tries.insert(0, "a lower temperature")
    if isinstance(race.speculation, int):
        tries.insert(0, "Auto, which guesses only where that pays")
    advice = f"Try {'; or '.join(tries)}."
    if word == "slower":
        return RaceVerdict(word, f"Slower: {gain.value:.2f}× the speed", spread, reason, cause, advice)
    spread = f"{gain.value:.2f}×, {spread}"
    if gain.value > _LONE_PAIR_MARGIN and totals.kept:
        reason = f"The runs vary too much to be sure of a gain. {sources}"
        return RaceVerdict(
            word, "No clear difference", spread, reason, None, "Try more runs, on an idle machine."
        )
    return RaceVerdict(word, "No clear difference", spread, reason, cause, advice)


def draft_sat_out(race: Race) -> bool:
    """The on lane had a draft, and not one guess was its own."""
    totals = totals_of(race.answers("on").values())
    return race.speculation == "auto" and totals.rounds > 0 and not totals.drafted


def _why_the_draft_rested(race: Race) -> str:
    """Nothing, if it guessed in most rounds."""
    pause = _commonest_pause(race) if race.speculation == "auto" else None
    if draft_sat_out(race):
        why = pause[0].sentence if pause else "None of its own was expected to repay the cost of checking it."
        return f"The draft made no guesses. {why}"
    if pause and pause[1] > 0.5:
        return f"Auto left the draft out of {pause[1]:.0%} of the rounds. {pause[0].sentence}"
    return ""


def draft_worth(race: Race) -> str:
    """What the draft model adds to copy guesses, and for how much memory."""
    copies, added = race.gain("copy"), race.gain("on", against="copy")
    memory = f"{memory_text(held_mib(race.setup.loaded.draft))} of memory"
    if draft_sat_out(race):
        alone = f"Copy guesses alone give {copies.value:.2f}×. " if copies else ""
        return f"{alone}The draft model added nothing here, and holds {memory}."
    if not (copies and added):
        if (
            race.speculation != "auto"
            or "copy" in race.lanes
            or not totals_of(race.answers("on").values()).copied_kept
        ):
            return ""
        return f"Add the third lane, of copies alone, to see what the draft adds for its {memory}."
    figure = f"{added.value:.2f}× that" + ("" if added.low is None else f", range {spread_text(added)}")
    finding = {
        "faster": "The draft model is faster still",
        "slower": "With the draft model it is slower",
    }
    return (
        f"Copy guesses alone give {copies.value:.2f}× with no extra memory. "
        f"{finding.get(word_for(added), 'The draft model adds nothing clear')} ({figure}), "
        f"for {memory}."
    )


def _kept(totals: Totals) -> str:
    shares = {source: f"{kept / made:.0%}" for source, (kept, made) in totals.by_source.items()}
    if "copies" not in shares:
        return f"{shares['draft']} of the guesses were kept"
    drafted = f"{shares['draft']} of the draft's guesses and " if "draft" in shares else ""
    return f"{drafted}{shares['copies']} of the copied guesses were kept"


def _commonest_pause(race: Race) -> tuple[Activity, float] | None:
    """With the share of the rounds that had any."""
    rounds = [each for answer in race.answers("on").values() for each in answer.rounds[1:]]
    pauses = Counter(doing for each in rounds if (doing := each.draft_activity or each.activity) in _PAUSES)
    return (pauses.most_common(1)[0][0], pauses.total() / len(rounds)) if pauses else None


def _sources(totals: Totals) -> str:
    shares = {
        "came from the draft": totals.drafted_kept,
        "was copied from the conversation": totals.copied_kept,
    }
    tokens = totals.timed_tokens
    sources = " and ".join(f"{count / tokens:.0%} {text}" for text, count in shares.items() if count)
    passes = f"{_kept(totals)}, so each pass of the main model gave {tokens / totals.rounds:.1f} tokens."
    return passes + (f" Of the answer, {sources}." if sources else "")


def _diagnose(race: Race, totals: Totals, step: float) -> tuple[Cause, str]:
    """`step` is the seconds of one token with the draft off."""
    answers, pause = race.answers("on").values(), _commonest_pause(race)
    if pause and pause[0] is Activity.NOTHING_TO_COPY and pause[1] > 0.5:
        return "nothing-to-copy", "Little of the answer repeats the conversation, so little could be copied."
    rested = _why_the_draft_rested(race)
    if pause and rested and pause[1] > 0.5:
        return _PAUSES[pause[0]], f"{rested} {_kept(totals)}." if totals.guessed else rested
    if not totals.guessed:
        return "costly-check", "No guesses were made: none was expected to repay the cost of checking it."

    # The cause is whichever fault, put right, would save the most time.
    reading = 0.0
    if isinstance(race.speculation, int):
        for answer in answers:
            drafting = [each.draft_seconds for each in answer.rounds[1:]]
            reading += max(0.0, drafting[0] - max(drafting[1:], default=0.0)) if drafting else 0.0
    savings: dict[Cause, float] = {
        "wrong-guesses": totals.seconds
        * (1 - totals.timed_tokens / (totals.rounds + _GOOD_KEPT_SHARE * totals.guessed)),
        "slow-draft": totals.draft_seconds - reading if totals.drafted else -math.inf,
        "costly-check": totals.check_seconds - totals.rounds * step,
        "long-prompt": reading if totals.drafted else totals.draft_seconds or -math.inf,
    }
    cause = max(savings, key=savings.__getitem__)
    kept = _kept(totals)
    guess_cost = savings["slow-draft"] / (totals.drafted or 1) / step
    width, check_cost = 1 + totals.guessed / totals.rounds, totals.check_seconds / totals.rounds / step
    each_guess = "each of its own" if "copies" in totals.by_source else "each"
    reading_share = savings["long-prompt"] / totals.seconds
    reasons: dict[Cause, str] = {
        "wrong-guesses": f"{_WRONG}: {kept}.",
        "slow-draft": f"The draft is too slow: {kept}, but {each_guess} took "
        f"{guess_cost:.0%} of the time that the main model needs for a token.",
        "costly-check": f"Checking is too costly here: {kept}, but a pass over "
        f"{width:.1f} tokens took {check_cost:.1f} times as long as a pass over one.",
        "long-prompt": f"The draft spent {reading_share:.0%} of the time reading the prompt.",
    }
    return cause, f"{reasons[cause]} {rested}".strip()
