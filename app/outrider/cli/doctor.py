"""`outrider doctor`: what the build and this machine offer."""

import argparse
import json

from outrider.engine.client import Engine
from outrider.engine.requests import DescribeBuild
from outrider.hardware.doctor import examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def execute(arguments: argparse.Namespace) -> None:
    with Engine() as engine:
        diagnosis = examine(lambda: engine.call(DescribeBuild()))
    print(json.dumps(diagnosis.to_json()) if arguments.json else diagnosis.to_text())
