from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from outrider.engine.child import forks, scoring
from outrider.engine.measuring import (
    CheckRoom,
    DescribeLoad,
    Evidence,
    ExamineFork,
    ScoreDraft,
    TimeEveryWidth,
)
from outrider.json_files import from_plain, to_plain
from outrider.measure.figures import totals_over
from outrider.measure.harness import turns
from outrider.measure.race import Rules
from outrider.measure.records import Lane, Task
from outrider.measure.server_command import (
    Command,
    Shell,
    _best_fixed,
    _in_place_of_auto,
    command_for,
    quote,
    server_words,
    users_shell,
)
from outrider.records import Answer, Round
from outrider.settings import LoadSettings, ModelSettings, Sampling, Speculation

if TYPE_CHECKING:
    from outrider.engine.child.session import Session


@dataclass(frozen=True, slots=True)
class Sums:
    rounds: int
    tokens: int
    guessed: int
    kept: int
    from_draft: int
    from_copies: int
    seconds: float
    draft_seconds: float
    check_seconds: float

    def milliseconds_per_token(self) -> tuple[float, float, float]:
        scale = 1000 / self.tokens if self.tokens else 0.0
        rest = max(0.0, self.seconds - self.draft_seconds - self.check_seconds)
        return self.draft_seconds * scale, self.check_seconds * scale, rest * scale


def sums(runs: Iterable[Sequence[Round]]) -> Sums:
    its = totals_over(runs)
    counts = its.rounds, its.timed_tokens, its.guessed, its.kept, its.drafted_kept, its.copied_kept
    return Sums(*counts, its.seconds, its.draft_seconds, its.check_seconds)


def sums_of(answers: Iterable[Answer]) -> Sums:
    return sums(answer.rounds for answer in answers)


def encode(value: Any) -> Any:
    return to_plain(value)


def decode(kind: Any, data: Any) -> Any:
    return from_plain(data, kind)


def examine_fork(session: "Session", task: Task, off: list[int], other: list[int]) -> Evidence:
    return forks.examine_fork(ExamineFork(task.prompt, task.sampling, off, other), session)


def time_every_width(session: "Session") -> None:
    scoring.time_every_width(TimeEveryWidth(), session)


def check_room(session: "Session", draft: ModelSettings) -> None:
    scoring.check_room(CheckRoom(draft), session)


def score_draft(session: "Session", task: Task, answer: list[int]) -> tuple[float, dict[int, float]]:
    return scoring.score_draft(ScoreDraft(task.prompt, task.sampling, answer), session)


def server_command(
    settings: LoadSettings,
    speculation: Speculation,
    sampling: Sampling | None = None,
    device_names: Mapping[str, str] | None = None,
    shell: Shell | None = None,
) -> str:
    if speculation == "auto" and settings.draft:
        speculation, _ = _in_place_of_auto(settings, None)
    return quote(server_words(settings, speculation, sampling, device_names or {}), shell or users_shell())


def command_in_engine(
    session: "Session", settings: LoadSettings, speculation: Speculation, sampling: Sampling | None
) -> Command:
    return command_for(scoring.describe_load(DescribeLoad(settings), session), speculation, sampling)


def device_names(session: "Session", remotes: Sequence[str] = ()) -> dict[str, str]:
    return {each.device.id: each.name for each in session.backends(remotes)}


def tuned_length(settings: LoadSettings) -> int | None:
    tuned = _best_fixed(settings)
    return int(tuned[1].speculation) if tuned else None


def schedule(rules: Rules) -> Iterator[tuple[int, Lane]]:
    return ((repeat, lane) for lane, _, repeat in turns(rules.lanes, 1, rules.repeats))
