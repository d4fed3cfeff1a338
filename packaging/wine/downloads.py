"""What comes from the registries: the system's tools, Windows' Python and the wheels for it."""

import shutil
import tomllib
from pathlib import Path

import conda_forge
from launcher import CHECKOUT, system, wheels
from launcher.environment import Environment
from launcher.shell import say
from wine import CACHE, LOG, MINGW

_PYTHON = "3.11"  # 3.12 makes a call that Wine 8 lacks
_TOOLS = {
    "wine": system.Piece("wine", "wine", "wine"),
    "cmake": system.Piece("cmake", "cmake", "cmake"),
    "ninja": system.Piece("ninja-build", "ninja-build", "ninja"),
    MINGW.format("g++"): system.Piece("g++-mingw-w64-x86-64-posix", "mingw64-gcc-c++", "mingw-w64-gcc"),
}
# pip on Linux does not see what is asked for on Windows alone, by an editable install or by llama-cpp-python.
_UNSEEN = ("colorama", "editables", "diskcache")


def supply_tools() -> None:
    missing = [piece for tool, piece in _TOOLS.items() if not shutil.which(tool)]
    system.supply(missing + system.missing_for_window(), "This check", LOG)


def python() -> Path:
    """The folder of python.exe."""
    return from_conda("python", _PYTHON)


def from_conda(name: str, version: str) -> Path:
    return conda_forge.fetch(f"{name}={version}", CACHE, LOG, "--platform=win-64")


def packages() -> Path:
    """A folder with every wheel that the launcher will ask for, but llama.cpp's."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    project, backend = settings["project"], settings["build-system"]["requires"]
    named = (*project["dependencies"], *project["optional-dependencies"]["dev"], *backend, *_UNSEEN)
    wanted = [_PYTHON, *(each for each in named if not each.startswith(wheels.PACKAGE))]
    folder = CACHE / "wheels"
    if not (done := folder / "complete").exists() or done.read_text().splitlines() != wanted:
        say("Downloading the wheels for Windows (about 250 MB).")
        download(folder, "--platform=win_amd64", "--only-binary=:all:", "--python-version", *wanted)
        done.write_text("\n".join(wanted))
    return folder


def download(folder: Path, *words: str) -> None:
    tools().pip("download", "--dest", folder, *words, failure="pip could not download them.")


def tools() -> Environment:
    environment = Environment(CACHE / "pip")  # Debian's own Python has no pip
    with environment.locked():
        environment.ensure()
    return environment
