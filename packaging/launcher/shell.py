"""Talking to the user and running other programs. All output goes to stderr: stdout is the app's."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

_NINJA_OR_MAKE_STEP = re.compile(r"\s*\[(?:(\d+)/(\d+)|\s*(\d+)%)\]")
_COMPILER_ERROR = re.compile(r"CMake Error|: (fatal )?error\b")
_EXCERPT_LINES = 6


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
    """Run quietly into `log`, showing only a compiler's progress, or a few lines about a failure."""
    excerpt: deque[str] = deque(maxlen=_EXCERPT_LINES)
    shown = most_steps = 0
    with (
        log.open("a", encoding="utf-8", buffering=1) as record,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # In a Windows code page, pip prints a traceback for each line with a letter that it lacks.
            env={**(environment or os.environ), "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            close_fds=False,  # a pip that outlives us keeps holding the set-up lock
        ) as process,
    ):
        for line in process.stdout or ():
            record.write(line)
            # pip ends a failed build with remarks of its own, far below the cause.
            at_cause = len(excerpt) == _EXCERPT_LINES and _COMPILER_ERROR.search(excerpt[0])
            if line.strip() and not at_cause:
                excerpt.append(f"    {line.strip()[:300]}")
            if step := _NINJA_OR_MAKE_STEP.match(line):
                done, steps = (int(step[3]), 100) if step[3] else (int(step[1]), int(step[2]))
                most_steps = max(most_steps, steps)
                percent = 100 * done // steps
                # A small build inside the build, as of Vulkan's shader tool, counts steps of its own.
                if percent >= shown + 10 and steps > most_steps / 10:
                    shown = percent - percent % 10
                    say(f"  {shown}% compiled")
    if process.returncode:
        message = "\n".join([failure, *excerpt, f"    (the whole output is in {log})"])
        raise SetupError(message, killed=process.returncode < 0)
