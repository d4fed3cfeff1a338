"""Builds dist/outrider, a folder that runs without Python: python3 packaging/bundle.py"""

import shutil
import sys
from pathlib import Path

from launcher import CHECKOUT, builds, machine, system, wheels
from launcher.environment import Environment
from launcher.shell import SetupError, run, say

BUNDLE = CHECKOUT / "dist" / "outrider"

_PYINSTALLER = "pyinstaller==6.22.3"
_WORK = CHECKOUT / "build" / "bundle"
_PACKAGING = CHECKOUT / "packaging"


def portable_wheel(environment: Environment) -> Path:
    build = builds.portable(machine.detect(system.can_install()))
    return wheels.obtain(wheels.pinned_requirement(CHECKOUT), build, environment)


def build_bundle() -> None:
    # Not .venv: its llama.cpp is for this processor alone, and it holds the test tools.
    environment = Environment(_WORK / "environment")
    with environment.locked():
        environment.ensure()
        # PyInstaller copies Qt's system libraries into the bundle, so they must be here.
        system.supply(system.missing_for_window(), "The bundle", environment.log)
        wheel = portable_wheel(environment)
        say("Installing the app and PyInstaller.")
        failure = "pip could not install them."
        environment.install("--force-reinstall", "--no-deps", wheel, CHECKOUT, failure=failure)
        environment.install(CHECKOUT, _PYINSTALLER, failure=failure)
        for gtk_theme in environment.folder.glob("lib/*/site-packages/PySide6/Qt/plugins/*/libqgtk3.so"):
            gtk_theme.unlink()  # it would bring all of GTK into the bundle
        say("Running PyInstaller.")
        options = ("--noconfirm", f"--distpath={BUNDLE.parent}", f"--workpath={_WORK}")
        command = [str(environment.python), "-m", "PyInstaller", *options, str(_PACKAGING / "outrider.spec")]
        run(command, "PyInstaller failed.", environment.log)
    for extra in ("LICENSE", "packaging/outrider.desktop", "resources/icons/outrider.svg"):
        shutil.copy(CHECKOUT / extra, BUNDLE)
    say(f"The bundle is in {BUNDLE}.")


if __name__ == "__main__":
    try:
        build_bundle()
    except SetupError as error:
        sys.exit(f"outrider: {error}")
