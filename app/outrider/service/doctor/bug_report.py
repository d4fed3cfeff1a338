"""The diagnosis and the check as one report, which names no user."""

import getpass
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from outrider.hardware.doctor import Diagnosis
from outrider.service.doctor.check import DeviceCheck


@dataclass(frozen=True, slots=True)
class BugReport:
    diagnosis: Diagnosis
    trials: Sequence[DeviceCheck]  # none where llama.cpp does not load

    @property
    def passed(self) -> bool:
        return bool(self.trials) and not any(trial.failed for trial in self.trials)

    @property
    def verdict(self) -> str:
        if not self.trials:
            return "The check could not run, because llama.cpp does not load."
        if failed := dict.fromkeys(trial.device for trial in self.trials if trial.failed):
            return f"The check failed on {' and '.join(failed)}."
        if full := dict.fromkeys(
            trial.device for trial in self.trials if trial.steps[-1].outcome == "skipped"
        ):
            return (
                f"The check passed, but left out {' and '.join(full)}. Free some memory there, and repeat it."
            )
        return "The check passed on every device."

    def sections(self) -> dict[str, list[str]]:
        """The check's lines, under their headings. Cards of one name share theirs."""
        sections: dict[str, list[str]] = {}
        for trial in self.trials:
            lines = (f"{step.name.capitalize()} {step.outcome}: {step.text}" for step in trial.steps)
            sections.setdefault(trial.heading, []).extend(lines)
        return sections

    def to_text(self) -> str:
        parts = ("\n  ".join([heading, *lines]) for heading, lines in self.sections().items())
        return anonymous("\n\n".join([self.diagnosis.to_text(), *parts, self.verdict]))

    def to_json(self) -> Any:
        check = {"passed": self.passed, "trials": [asdict(trial) for trial in self.trials]}
        checks = [
            {"name": f"{trial.heading}: {step.name}", "passed": step.outcome == "passed", "detail": step.text}
            for trial in self.trials
            for step in trial.steps
        ]
        return _anonymous_values(self.diagnosis.to_json() | {"check": check, "checks": checks})


def anonymous(text: str) -> str:
    """User names come in paths. Windows may spell one in its short form in the temporary folder's."""
    for folder, stand_in in ((Path.home(), "~"), (Path(tempfile.gettempdir()), "TEMP")):
        if folder.name:
            text = re.sub(rf"(?<![\w.~]){_any_slashes(str(folder))}(?![\w.-])", stand_in, text, flags=re.I)
    with suppress(OSError, KeyError):  # a container's user may have no name
        text = re.sub(rf"(?<=[\\/]){re.escape(getpass.getuser())}(?![\w.-])", "USER", text, flags=re.I)
    return text


def _any_slashes(path: str) -> str:
    return r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", path)))


def _anonymous_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _anonymous_values(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_anonymous_values, value)]
    return anonymous(value) if isinstance(value, str) else value
