"""A Windows 10 of our own, with Python on its PATH and a user whose name no one code page can spell."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import NamedTuple

from launcher import CHECKOUT
from launcher.shell import run, say
from outrider.runtime.kernels.build import LIBRARIES
from wine import CACHE, LOG, libraries

_USER = "Zoë Ж李"
_CODE_PAGE = "cp1252"
_PREFIX = CACHE / "prefix"
_COPY = _PREFIX / "drive_c" / "users" / _USER / "outrider"
_KEPT_VARIABLES = (
    "PATH",
    "HOME",
    "DISPLAY",
    "XAUTHORITY",
    "HF_ENDPOINT",
    "HF_HUB_DISABLE_XET",
    "SSL_CERT_",
    "HTTPS_PROXY",
    "NO_PROXY",
)


class Finished(NamedTuple):
    status: int
    output: str


class Windows:
    def __init__(self, python: Path, packages: Path, index: Path) -> None:
        kept = {name: value for name, value in os.environ.items() if name.upper().startswith(_KEPT_VARIABLES)}
        self._variables = kept | {
            "USER": _USER,
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(_PREFIX),
            "WINEDEBUG": "-all",
            # No .NET, browser or debugger. Python brings Microsoft's C runtime, and NumPy needs it.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase,mscms=n,b",
            "WINEPATH": f"Z:{python}".replace("/", "\\"),
            "HF_HUB_DISABLE_SYMLINKS": "1",  # Wine 8 says that it has made one, and has not
            "WINEQT_QPA_FONTDIR": r"Z:\usr\share\fonts\truetype\dejavu",  # for Qt without a screen
            "PYTEST_ADDOPTS": "-p tests.support.wine --timeout=900",
            "PIP_NO_INDEX": "1",
            "PIP_COMPILE": "0",  # saves minutes
            "PIP_FIND_LINKS": _url(packages),
            "OUTRIDER_WHEEL_INDEX": _url(index),
        }

    @contextmanager
    def running(self, kernels: Path, keep_install: bool) -> Iterator[None]:
        _PREFIX.mkdir(exist_ok=True)
        # Each system call is a round trip to Wine's server, which is much shorter on a single core.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        try:
            # Wine's services stay behind, and must not be left holding a pipe of ours.
            for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
                subprocess.run(command, env=self._variables, stdout=DEVNULL, stderr=DEVNULL)
            run(["wine", "winecfg", "-v", "win10"], "Wine does not start.", LOG, self._variables)
            libraries.add(_PREFIX / "drive_c" / "windows" / "system32")
            _copy_checkout(keep_install)
            shutil.copytree(kernels, _COPY / LIBRARIES.relative_to(CHECKOUT), dirs_exist_ok=True)
            yield
        finally:
            subprocess.run(["wineserver", "--kill"], env=self._variables)  # that of this prefix alone

    def start(self, *words: str) -> Finished:
        """As a user would, through Outrider.cmd. What it prints is also shown as it comes."""
        say(f"Outrider.cmd {' '.join(words)}")
        command = ["wine", "cmd", "/c", r"packaging\Outrider.cmd", *words]
        output = b""
        # Through a pipe, because Windows' Python does not start on one of Linux's files.
        with Popen(
            command, cwd=_COPY, env=self._variables, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        ) as process:
            while process.stdout and (piece := os.read(process.stdout.fileno(), 4096)):
                output += piece
                print(piece.decode(_CODE_PAGE, "replace"), end="", flush=True)
        return Finished(process.returncode, output.decode(_CODE_PAGE, "replace"))


def _url(folder: Path) -> str:
    return folder.as_uri().replace("file://", "file:///Z:")


def _copy_checkout(keep_install: bool) -> None:
    """Into the user's folder, where it gets a .venv of its own."""
    for old in (_COPY / "app", _COPY / "tests") if keep_install else (_COPY,):
        shutil.rmtree(old, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (_COPY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, _COPY / name)
