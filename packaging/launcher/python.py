"""Finds a Python that Outrider can use. This file runs on the one that it cannot, back to 3.7."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

MINORS = range(11, 16)  # the pinned PySide6 refuses 3.16
_SUITS = f"import sys; sys.exit(sys.version_info[1] not in {MINORS})"
# Where installers put a Python without always putting it on the PATH.
_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin", "~/.local/bin")
_FRAMEWORK = "/Library/Frameworks/Python.framework/Versions/3.{}/bin"


def suits() -> bool:
    return sys.version_info[1] in MINORS


def start_another(words: Sequence[str]) -> int | str:
    """Runs `words` with a Python that suits. The result is for `sys.exit`."""
    this = sys.version.split()[0]
    for command in _candidates():
        if subprocess.run([*command, "-c", _SUITS], capture_output=True).returncode == 0:
            print(f"outrider: Python {this} will not do. Using {' '.join(command)}.", file=sys.stderr)
            return hand_over([*command, *words])
    return f"Outrider needs Python 3.{MINORS[0]} to 3.{MINORS[-1]}, and this is {this}. {_where_to_get_one()}"


def hand_over(command: list[str]) -> int:
    if sys.platform == "win32":  # there, exec returns to the shell at once
        # Ctrl+C reaches both of us. Were we to stop, we would kill the app as it saves its work.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command)
    os.execv(command[0], command)


def _candidates() -> Iterator[list[str]]:
    for minor in reversed(MINORS):
        folders = [*os.get_exec_path(), *(str(Path(each).expanduser()) for each in _FOLDERS)]
        path = os.pathsep.join([*folders, _FRAMEWORK.format(minor)])
        found = shutil.which("py" if sys.platform == "win32" else f"python3.{minor}", path=path)
        if found:
            yield [found, f"-3.{minor}"] if sys.platform == "win32" else [found]


def _where_to_get_one() -> str:
    if sys.platform == "win32":
        way = "Run 'winget install Python.Python.3.13', or get it from https://www.python.org/downloads/windows/"
    elif sys.platform == "darwin":
        way = "Run 'brew install python@3.13', or get it from https://www.python.org/downloads/macos/"
    else:
        way = (
            "Install your system's package (Ubuntu 22.04: 'sudo apt install python3.11 python3.11-venv'; "
            "RHEL 9: 'sudo dnf install python3.12'), or run 'uv python install 3.13'"
        )
    return f"{way}\nThen start again with the same command."
