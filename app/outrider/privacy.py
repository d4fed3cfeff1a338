"""Keeping the data folder to its owner.

OUTRIDER_HOME may name a folder that has other uses, such as /tmp or a disk of models. Closing that would lock
other people and programs out, so there only Outrider's own entries are closed.
"""

import os
import stat
import subprocess
import sys
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from outrider import paths

_PRIVATE = (
    *("chats.sqlite3*", "chats-damaged-*", "results", "cache"),
    *("settings.json*", "settings.damaged*", "library.json*", "library.damaged*"),
)
_OPEN = ("models", ".DS_Store", "desktop.ini")
_SYSTEM, _ADMINISTRATORS = "*S-1-5-18", "*S-1-5-32-544"


def is_private(path: Path) -> bool:
    """Whether it is, or lies in, an entry of the data folder that may hold the user's text."""
    home = paths.home()
    return home in path.parents and _matches(path.relative_to(home).parts[0], _PRIVATE)


def close_home() -> None:
    """Does what it can: the folder may be missing, someone else's, or on a disk that has no permissions."""
    home = paths.home()
    with suppress(OSError):
        entries = list(home.iterdir())
        is_ours = home == paths.usual_home() or (
            all(_matches(each.name, _PRIVATE + _OPEN) for each in entries)
            and not home.stat().st_mode & stat.S_ISVTX
            and home.resolve() != Path(os.environ.get("HOME", "/")).resolve()
        )
        if sys.platform != "win32":
            for path in [home] * is_ours + [each for each in entries if _matches(each.name, _PRIVATE)]:
                _close(path)
        elif is_ours and Path.home() not in home.parents:  # the profile is closed already
            _close_on_windows(home)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _close(path: Path) -> None:
    with suppress(OSError):
        found = path.stat()
        if found.st_mode & 0o077 and found.st_uid == os.geteuid():
            path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)


@cache
def _close_on_windows(folder: Path) -> None:
    """What the folder inherits goes only once its owner is sure to keep access."""
    import psutil

    grants = [f"{each}:(OI)(CI)F" for each in (psutil.Process().username(), _SYSTEM, _ADMINISTRATORS)]
    program = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "icacls.exe")
    hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    for words in (["/grant:r", *grants], ["/inheritance:r"]):
        if subprocess.run([program, folder, *words], capture_output=True, creationflags=hidden).returncode:
            return
