"""A result in words and a table. The page, the terminal and Markdown all show these."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from outrider.measure.figures import sums_of
from outrider.measure.records import Draft, Lane, Race, Result, Survey, Trial, Tuning
from outrider.measure.sameness import sameness
from outrider.measure.verdict import draft_worth, judge_race
from outrider.measure.wording import (
    THINKING_OFF,
    excerpt,
    kind_name,
    lane_name,
    length_text,
    memory_text,
    rate_text,
    setup_text,
    spread_text,
    task_text,
    trial_name,
)

PARTIAL = "Partial: it was stopped, so the figures cover only the runs that finished."
_PREDICTED_ROWS = 2  # for each draft; the chart and the exports hold every length


@dataclass(frozen=True, slots=True)
class Report:
    headline: str
    notes: list[str]
    header: list[str]
    rows: list[list[str]]
    circumstances: str
    remarks: Sequence[str] = ()  # on each row


def report(result: Result) -> Report:
    if isinstance(result, Race):
        return _race_report(result)
    return _survey_report(result) if isinstance(result, Survey) else _tuning_report(result)


def listed_trials(tuning: Tuning) -> list[Trial]:
    """In rank order: all that were run, and each draft's best few that were not."""
    seen: Counter[object] = Counter()
    listed = []
    for trial in tuning.ranked:
        seen[trial.draft] += not trial.measured
        if trial.measured or seen[trial.draft] <= _PREDICTED_ROWS:
            listed.append(trial)
    return listed


def charted_drafts(tuning: Tuning, leading: int) -> list[Draft]:
    """The leading drafts first, in the order they were scored, so that colours stay as ranks move."""
    best = list(dict.fromkeys(each.draft for each in tuning.ranked if each.draft))[:leading]
    scored = dict.fromkeys(each.draft for each in tuning.trials if each.draft)
    return sorted(scored, key=lambda draft: draft not in best)


def survey_label(survey: Survey, race: Race) -> str:
    if survey.built_in:
        return kind_name(race.task.name)
    return excerpt(race.task, 28) if race.task.name.startswith("prompt ") else race.task.name


def _kept(race: Race, lane: Lane) -> str:
    totals = sums_of(race.answers(lane).values())
    return f"{totals.kept / totals.guessed:.0%}" if totals.guessed else ""


def _rules_text(race: Race) -> str:
    limit = f" of up to {race.task.max_tokens:,} tokens" if race.task.max_tokens else ""
    return f"{length_text(race.speculation)}, {race.repeats} run{'s' * (race.repeats != 1)}{limit}"


def _race_report(race: Race) -> Report:
    verdict, same = judge_race(race), sameness(race)
    rows = []
    for lane in race.lanes:
        answer = race.shown(lane)
        if answer and answer.rounds:
            cells = [rate_text(race.speed(lane)), str(len(answer.tokens)), _kept(race, lane)]
            rows.append([lane_name(lane, race.speculation), *cells, f"{answer.first_token_seconds:.2f} s"])
    notes = [
        PARTIAL * race.partial,
        f"{verdict.reason} {verdict.advice}".strip(),
        draft_worth(race),
        f"{same.badge}. {same.detail}",
    ]
    return Report(
        f"{verdict.headline} ({verdict.spread})" if verdict.spread else verdict.headline,
        [note for note in notes if note],
        ["Lane", "Speed", "Tokens", "Guesses kept", "Prompt read"],
        rows,
        f"{setup_text(race.setup)} · {task_text(race.task)}",
    )


def _survey_report(survey: Survey) -> Report:
    with_copies = any("copy" in race.lanes for race in survey.races)
    rows = []
    for race in survey.races:
        gain, copies = race.gain(), race.gain("copy")
        rows.append(
            [
                survey_label(survey, race),
                f"{race.task.sampling.temperature:g}",
                rate_text(race.speed("off")),
                rate_text(race.speed("on")),
                f"{gain.value:.2f}×" if gain else "",
                spread_text(gain) if gain else "",
                *[f"{copies.value:.2f}×" if copies else ""] * with_copies,
                judge_race(race).word + " (partial)" * race.partial,
                _kept(race, "on"),
                sameness(race).badge,
            ]
        )
    faster = [
        gain.value for race in survey.races if (gain := race.gain()) and judge_race(race).word == "faster"
    ]
    subject = f"{len(survey.races)} {'kind' if survey.built_in else 'prompt'}{'s' * (len(survey.races) != 1)}"
    subject += " of work" * survey.built_in
    headline = f"Faster on {len(faster)} of {subject}, up to {max(faster):.2f}×" if faster else ""
    alarms = [
        f"{survey_label(survey, race)}: {same.detail}"
        for race in survey.races
        if (same := sameness(race)).outcome == "unexpected"
    ]
    return Report(
        headline or f"No clear gain on {subject}",
        [note for note in (PARTIAL * survey.partial, THINKING_OFF * survey.built_in, *alarms) if note],
        [
            *("Work", "Temperature", "Draft off", "Draft on", "Gain", "95% range"),
            *["Copies alone"] * with_copies,
            *("Verdict", "Guesses kept", "Same answer?"),
        ],
        rows,
        " · ".join([setup_text(survey.setup), *map(_rules_text, survey.races[:1])]),
        [f"{judge_race(race).reason}\n{sameness(race).detail}" for race in survey.races],
    )


def _tuning_report(tuning: Tuning) -> Report:
    pick = tuning.pick
    rows = [
        [
            trial.draft.name if trial.draft else "No draft",
            length_text(trial.speculation),
            rate_text(trial.speed),
            f"{tuning.gain(trial):.2f}×",
            "measured" if trial.measured else "predicted",
            memory_text(trial.extra_mib),
        ]
        for trial in listed_trials(tuning)
    ]
    notes = [PARTIAL] * tuning.partial
    if pick:
        measured = f"{rate_text(pick.speed)} measured"
        if pick.speculation != "off":
            memory = f"{memory_text(pick.extra_mib)} of" if pick.draft else "no"
            measured += f", {tuning.gain(pick):.2f}× the speed with speculation off"
            measured += f", for {memory} extra memory"
        notes.append(f"{measured}. That is on “{excerpt(tuning.task)}”; other work may rank differently.")
        if pick != next(each for each in tuning.ranked if each.measured):
            merit = "adapts to other work" if pick.draft else "needs no draft"
            notes.append(f"It is within 3% of the fastest, and {merit}.")
    if not tuning.partial and not tuning.skipped and not any(trial.draft for trial in tuning.trials):
        notes.append("The library holds no draft that goes with this model. The Models page offers some.")
    notes += [f"{each.name} was left out. {each.reason}" for each in tuning.skipped]
    return Report(
        f"Best{' so far' * tuning.partial}: {trial_name(pick)}" if pick else "Nothing was measured",
        notes,
        ["Draft", "Length", "Speed", "Gain", "Figure", "Extra memory"],
        rows,
        f"{setup_text(tuning.setup, with_draft=False)} · {task_text(tuning.task)}",
    )
