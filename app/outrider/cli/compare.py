"""outrider compare: draft off against draft on, on one prompt or on several."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial

from outrider.cli import measuring, options
from outrider.measure.compare.race import (
    DEFAULT_REPEATS,
    NoDraftError,
    RaceRules,
    check_rules,
    run_race,
    run_survey,
)
from outrider.measure.results.records import Result
from outrider.measure.runner import Runner, task_of, without_thinking
from outrider.measure.workloads import read_workloads
from outrider.models.gguf.location import clean_path


def add_arguments(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True).add_argument
    which("prompt", nargs="?", metavar="PROMPT", help="the message, or - for standard input")
    which("--workload", metavar="NAME", help="a built-in prompt, such as edit, at its own temperature")
    which("--kinds", action="store_true", help="each of the built-in kinds of work")
    which("--workloads", metavar="FILE", help="each prompt in a text or JSON Lines file")
    parser.add_argument(
        "--repeats",
        type=options.positive,
        default=DEFAULT_REPEATS,
        metavar="N",
        help="runs of each lane (default: %(default)s)",
    )
    parser.add_argument("--copy-lane", action="store_true", help="also run copy guesses alone")
    measuring.add_output_options(parser)
    options.add_model_options(parser)
    options.add_answer_options(parser)


def execute(arguments: Namespace) -> None:
    rules = RaceRules(arguments.speculate, arguments.repeats, arguments.copy_lane)
    work = _work(arguments, rules)
    try:
        check_rules(rules, has_draft=not arguments.main or options.has_draft(arguments))
    except NoDraftError as error:
        raise NoDraftError(f"{error} Add --draft FILE, or --speculate copy for copy guesses alone.") from None
    measuring.measure(arguments, options.required_load_settings(arguments), work)


def _work(arguments: Namespace, rules: RaceRules) -> Callable[[Runner], Result]:
    task = measuring.task(arguments)
    if arguments.kinds or arguments.workloads is not None:
        workloads = (
            None if arguments.kinds else read_workloads(clean_path(arguments.workloads), arguments.encoding)
        )
        return partial(run_survey, base=task, workloads=workloads, rules=rules)
    if arguments.workload is not None:
        task = task_of(measuring.workload(arguments.workload), without_thinking(task))
    return partial(run_race, task=task, rules=rules)
