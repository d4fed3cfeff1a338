"""Whether the draft was faster, and if not, why not and what to try."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from outrider.decoding.records import Activity
from outrider.measure.figures import Sums, sums_of
from outrider.measure.ratios import Ratio
from outrider.measure.records import Race, held_mib
from outrider.measure.wording import memory_text, spread_text

Word = Literal["faster", "slower", "no clear difference", "not measured"]
Cause = Literal["wrong-guesses", "slow-draft", "costly-check", "long-prompt", "nothing-to-copy"]

# One run each has no spread, so only a difference this large counts.
_LONE_PAIR_MARGIN = 1.2
_GOOD_KEPT_SHARE = 0.85
_HIGH_TEMPERATURE = 0.7
_PAUSES: dict[Activity, Cause] = {
    Activity.TOO_FEW_KEPT: "wrong-guesses",
    Activity.DRAFT_TOO_SLOW: "slow-draft",
    Activity.CHECK_TOO_COSTLY: "costly-check",
    Activity.DRAFT_READ_TOO_COSTLY: "long-prompt",
    Activity.DRAFT_READING: "long-prompt",
    Activity.NOTHING_TO_COPY: "nothing-to-copy",
}
_ADVICE: dict[Cause, str] = {
    "wrong-guesses": "a draft closer to the main model",
    "slow-draft": "a smaller or more quantised draft, on the fastest device",
    "costly-check": "the main model wholly on a graphics card, or in another quantisation",
    "long-prompt": "a longer answer, a smaller draft, or copy guesses alone",
    "nothing-to-copy": "a draft model, or work that repeats the prompt, such as rewriting",
}


@dataclass(frozen=True, slots=True)
class Verdict:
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


def judge_race(race: Race) -> Verdict:
    gain, plain = race.gain(), race.speed("off")
    if gain is None or plain is None:
        if race.partial:
            return Verdict("not measured", "Stopped", "", "It was stopped before both lanes had finished.")
        reason = "The answer ended with its first token, which leaves nothing to time."
        return Verdict("not measured", "Too short to time", "", reason, None, "Try a longer answer.")
    word, count = word_for(gain), len(race.pairs())
    spread = (
        f"95% range {spread_text(gain)} over {count} runs each" if count > 1 else "one run each: no spread"
    )
    totals = sums_of(race.answers("on").values())
    if not totals.guessed:
        word = "no clear difference"  # both lanes did the same work, whatever the clock says
    if word == "faster":
        return Verdict(word, f"{gain.value:.2f}× faster", spread, _sources(totals))
    cause, reason = _diagnose(race, totals, 1 / plain)
    tries = [_ADVICE[cause]]
    if cause == "wrong-guesses" and race.task.sampling.temperature >= _HIGH_TEMPERATURE:
        reason += f" A temperature of {race.task.sampling.temperature:g} makes the text harder to guess."
        tries.insert(0, "a lower temperature")
    if isinstance(race.speculation, int):
        tries.insert(0, "Auto, which guesses only where that pays")
    advice = f"Try {'; or '.join(tries)}."
    if word == "slower":
        return Verdict(word, f"Slower: {gain.value:.2f}× the speed", spread, reason, cause, advice)
    spread = f"{gain.value:.2f}×, {spread}"
    if gain.value > _LONE_PAIR_MARGIN and totals.guessed:
        reason = f"The runs vary too much to be sure of a gain. {_sources(totals)}"
        return Verdict(
            word, "No clear difference", spread, reason, None, "Try more runs, on an idle machine."
        )
    return Verdict(word, "No clear difference", spread, reason, cause, advice)


def draft_worth(race: Race) -> str:
    """What the draft model adds to copy guesses, where that lane ran."""
    copies, added = race.gain("copy"), race.gain("on", against="copy")
    if not (copies and added):
        return ""
    figure = f"{added.value:.2f}× that" + ("" if added.low is None else f", range {spread_text(added)}")
    finding = {
        "faster": "The draft model is faster still",
        "slower": "With the draft model it is slower",
    }
    return (
        f"Copy guesses alone give {copies.value:.2f}× with no extra memory. "
        f"{finding.get(word_for(added), 'The draft model adds nothing clear')} ({figure}), "
        f"for {memory_text(held_mib(race.setup.loaded.draft))} of memory."
    )


def _sources(totals: Sums) -> str:
    shares = {
        "came from the draft": totals.from_draft,
        "was copied from the conversation": totals.from_copies,
    }
    sources = " and ".join(f"{count / totals.tokens:.0%} {text}" for text, count in shares.items() if count)
    return (
        f"{totals.kept / totals.guessed:.0%} of the guesses were kept, so each pass of the main model gave "
        f"{totals.tokens / totals.rounds:.1f} tokens."
    ) + (f" Of the answer, {sources}." if sources else "")


def _diagnose(race: Race, totals: Sums, step: float) -> tuple[Cause, str]:
    """`step` is the seconds of one token with the draft off."""
    answers = race.answers("on").values()
    activities = Counter(each.activity for answer in answers for each in answer.rounds[1:])
    paused = {activity: count for activity, count in activities.items() if activity in _PAUSES}
    if sum(paused.values()) > totals.rounds / 2:
        commonest = max(paused, key=paused.__getitem__)
        if commonest is Activity.NOTHING_TO_COPY:
            return (
                "nothing-to-copy",
                "Little of the answer repeats the conversation, so little could be copied.",
            )
        share = sum(paused.values()) / totals.rounds
        return _PAUSES[
            commonest
        ], f"Auto left the draft out of {share:.0%} of the rounds. {commonest.sentence}"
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
        * (1 - totals.tokens / (totals.rounds + _GOOD_KEPT_SHARE * totals.guessed)),
        "slow-draft": totals.draft_seconds - reading,
        "costly-check": totals.check_seconds - totals.rounds * step,
        "long-prompt": reading,
    }
    cause = max(savings, key=savings.__getitem__)
    kept = f"{totals.kept / totals.guessed:.0%}"
    guess_cost = savings["slow-draft"] / totals.guessed / step
    width, check_cost = 1 + totals.guessed / totals.rounds, totals.check_seconds / totals.rounds / step
    reasons: dict[Cause, str] = {
        "wrong-guesses": f"The guesses were wrong too often: {kept} were kept.",
        "slow-draft": f"The draft is too slow: {kept} of the guesses were kept, but each took "
        f"{guess_cost:.0%} of the time that the main model needs for a token.",
        "costly-check": f"Checking is too costly here: {kept} of the guesses were kept, but a pass over "
        f"{width:.1f} tokens took {check_cost:.1f} times as long as a pass over one.",
        "long-prompt": f"The draft spent {reading / totals.seconds:.0%} of the time reading the prompt.",
    }
    return cause, reasons[cause]
