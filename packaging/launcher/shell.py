"""Talking to the user and running other programs. All output goes to stderr: stdout is the app's."""

import re
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

_NINJA_OR_MAKE_STEP = re.compile(r"\s*\[(?:(\d+)/(\d+)|\s*(\d+)%)\]")


class SetupError(Exception):
    """Set-up cannot go on this way. The message says why."""

    def __init__(self, message: str, killed: bool = False) -> None:
        super().__init__(message)
        self.killed = killed  # a program was ended from outside, and could not tidy up


def say(text: str) -> None:
    print(f"outrider: {text}", file=sys.stderr, flush=True)


def run(
    command: Sequence[str | Path], failure: str, log: Path, environment: Mapping[str, str] | None = None
) -> None:
    """Run quietly into `log`, showing only a compiler's progress, or the last lines of a failure."""
    tail: deque[str] = deque(maxlen=8)
    shown = 0
    with (
        log.open("a", encoding="utf-8", buffering=1) as record,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            close_fds=False,  # a pip that outlives us keeps holding the set-up lock
        ) as process,
    ):
        for line in process.stdout or ():
            record.write(line)
            if line.strip():
                tail.append(f"    {line.strip()[:300]}")
            if step := _NINJA_OR_MAKE_STEP.match(line):
                percent = int(step[3] or 100 * int(step[1]) // int(step[2]))
                if percent >= shown + 10:
                    shown = percent - percent % 10
                    say(f"  {shown}% compiled")
    if process.returncode:
        message = "\n".join([failure, *tail, f"    (the whole output is in {log})"])
        raise SetupError(message, killed=process.returncode < 0)
