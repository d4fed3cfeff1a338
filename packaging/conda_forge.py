"""Packages from conda-forge, for the checks under Wine and on Vulkan."""

import shutil
from pathlib import Path

from launcher.shell import SetupError, run, say


def fetch(package: str, cache: Path, log: Path, *options: str) -> Path:
    """The folder in `cache` that holds the `package`, given as NAME=VERSION."""
    folder = cache / package.replace("=", "-")
    if not (done := folder / "complete").exists():
        if not shutil.which("micromamba"):
            raise SetupError(f"This check takes {package} from conda-forge. Put micromamba on the PATH.")
        say(f"Fetching {package} from conda-forge.")
        shutil.rmtree(folder, ignore_errors=True)
        command = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
        run([*command, f"--prefix={folder}", *options, package], "micromamba could not install it.", log)
        done.touch()
    return folder
