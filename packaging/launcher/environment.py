"""A virtual environment that knows when an install into it was cut short."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from launcher import system
from launcher.shell import SetupError, run, say


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self.log = folder / "setup.log"
        self._lock = folder / "setup.lock"
        self._unfinished = folder / "setup.unfinished"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One set-up at a time. The system drops the lock if we are killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            if sys.platform == "win32":
                import msvcrt

                try:
                    msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
                except OSError:
                    raise SetupError("Another set-up is running. Start again when it ends.") from None
                yield
            else:
                import fcntl

                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    say("Waiting for another set-up to end.")
                    fcntl.flock(lock, fcntl.LOCK_EX)
                os.set_inheritable(lock.fileno(), True)
                try:
                    yield
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)

    def looks_whole(self) -> bool:
        """Quick enough for every start."""
        return self.python.exists() and not self._unfinished.exists()

    def ensure(self) -> bool:
        """Make the environment unless a sound one is there. True if it is new."""
        if self._unfinished.exists():
            # pip takes a package for installed once its metadata is there, even with half its files.
            say(f"The last install was interrupted. Making {self.folder} anew.")
        elif self._works():
            return False
        else:
            say(f"Making {self.folder}.")
        system.supply(system.missing_for_venv(), "A virtual environment", self.log)
        with self._changing():
            for entry in set(self.folder.iterdir()) - {self._lock, self._unfinished}:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            base_python = getattr(sys, "_base_executable", sys.executable)  # we may have run from it
            run([base_python, "-m", "venv", self.folder], "Python could not make it.", self.log)
        return True

    def pip(self, *words: str | Path, failure: str, variables: Mapping[str, str] | None = None) -> None:
        command = [self.python, "-m", "pip", "--disable-pip-version-check", "--no-input", *words]
        run(command, failure, self.log, os.environ | dict(variables or {}))

    def install(self, *words: str | Path, failure: str) -> None:
        # Our wheel's hook does nothing for an editable install, yet would have pip fetch a compiler.
        variables = {"HATCH_BUILD_NO_HOOKS": "1"} if "--editable" in words else {}
        with self._changing():
            self.pip("install", *words, failure=failure, variables=variables)
            for site in self.folder.glob("Lib/site-packages"):
                make_paths_relative(site)

    def uninstall(self, *names: str) -> None:
        with self._changing():
            self.pip("uninstall", "--yes", *names, failure=f"pip could not remove {', '.join(names)}.")

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._unfinished.touch()
        try:
            yield
        except SetupError as error:
            if not error.killed:  # pip gave up in good order, say for want of a network
                self._unfinished.unlink()
            raise
        self._unfinished.unlink()

    def _works(self) -> bool:
        try:
            check = "import pip, sys; sys.exit(sys.version_info < (3, 11))"
            return not subprocess.run([self.python, "-c", check], capture_output=True).returncode
        except OSError:
            return False


def make_paths_relative(site: Path) -> None:
    """Takes the user's name out of an editable install's .pth file, which is written in UTF-8.

    On Windows, a Python before 3.12.4 reads it in the ANSI code page, and finds no app or cannot start.
    """
    for file in site.glob("*outrider*.pth"):
        folders = file.read_text(encoding="utf-8").splitlines()
        relative = (os.path.relpath(site / each, site) for each in folders)
        file.write_text("\n".join(relative), encoding="utf-8")
