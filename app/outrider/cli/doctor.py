"""`outrider doctor`: what the build and this machine offer, and with --check, proof that they work."""

import argparse
import json

from outrider.cli.progress import ProgressLine
from outrider.engine.client import Engine
from outrider.engine.requests import DescribeBuild
from outrider.errors import OutriderError
from outrider.hardware.doctor import examine
from outrider.service.doctor.bug_report import BugReport
from outrider.service.doctor.check import check_devices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--check", action="store_true", help="also run tiny models on each device, for a bug report")
    add(
        "--remote",
        action="append",
        default=[],
        metavar="HOST:PORT",
        help="include a machine that runs 'share'",
    )


def execute(arguments: argparse.Namespace) -> None:
    remotes = tuple(arguments.remote)
    with Engine() as engine:
        # A remote that is not there is an error, and no finding against this machine's build.
        found = engine.call(DescribeBuild(remotes)) if remotes else None
        diagnosis = examine(lambda: found or engine.call(DescribeBuild()))
        if not arguments.check:
            print(json.dumps(diagnosis.to_json()) if arguments.json else diagnosis.to_text())
            return
        with ProgressLine() as progress:
            trials = check_devices(engine, diagnosis.build, progress.show, remotes) if diagnosis.build else []
    report = BugReport(diagnosis, trials)
    print(json.dumps(report.to_json()) if arguments.json else report.to_text())
    if not report.passed:
        raise OutriderError(report.verdict)
