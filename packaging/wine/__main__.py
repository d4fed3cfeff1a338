"""Builds what is missing, makes a first start, and runs the tests."""

import sys

from launcher.shell import SetupError, say
from wine import CACHE, downloads, kernels, llama
from wine.windows import Windows


def main(words: list[str]) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    downloads.supply_tools()
    windows = Windows(downloads.python(), downloads.packages(), llama.index())
    with windows.running(kernels.compiled(), keep_install=bool(words)):
        if not words:
            _first_start(windows)
        return windows.start(*words or ["--test"]).status


def _first_start(windows: Windows) -> None:
    say("The launcher will find no zig.exe, which Wine cannot run. The kernels are already in place.")
    doctor = windows.start("doctor", "--check")
    if doctor.status or "with Outrider's kernels" not in doctor.output:
        raise SetupError("The first start did not end in a passed check of Outrider's own kernels.")


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(f"outrider: {error}")
