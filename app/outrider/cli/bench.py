"""outrider bench: the speed of each mode, and of its peers, over a set of workloads."""

import json
import shutil
import signal
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from outrider import __version__
from outrider.cli import options
from outrider.cli.progress import ProgressLine
from outrider.errors import InputError
from outrider.json_files import to_plain
from outrider.measure.bench import table
from outrider.measure.bench.lineup import IK, LLAMA_CPP, STOCK, choose_lineup
from outrider.measure.bench.runs import ANSWER_TOKENS, Bench
from outrider.measure.workloads import built_in_workloads, read_workloads
from outrider.models.gguf.location import clean_path
from outrider.settings import Speculation, check_speculation

_KEYS = {LLAMA_CPP: "against_llama_server", IK: "against_ik_server", STOCK: "against_stock_kernels"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("--workloads", metavar="FILE", help="prompts, one a line, as text or JSON (default: six built in)")
    which("--long", action="store_true", help="an edit to a 3,000-token file, then a follow-up")
    add("--repeats", type=options.positive, default=3, metavar="N", help="default: %(default)s")
    add(
        "--also",
        type=options.speculation_mode,
        action="append",
        default=[],
        metavar="MODE",
        help="one more mode",
    )
    add("--thinking", action="store_true", help="let the model think")
    add(
        "--read-once", action="store_true", help="read each prompt once for all modes, and leave that untimed"
    )
    add("--llama-server", metavar="PATH", help="measure this server too: no draft, its defaults, and tuned")
    add("--ik-server", metavar="PATH", help="the same for ik_llama.cpp's server, in four settings")
    add(
        "--contenders",
        metavar="NAMES",
        help="who runs beside off, such as 'auto,ik *,stock auto,server tuned no-fa'; '*' is everyone",
    )
    add("--json", action="store_true", help="print one JSON object instead of the table")
    options.add_model_options(parser)
    options.add_answer_options(parser, system=False)


def execute(arguments: Namespace) -> None:
    workloads = (
        read_workloads(clean_path(arguments.workloads), arguments.encoding)
        if arguments.workloads
        else built_in_workloads()
    )
    sampling, programs = options.sampling(arguments), _programs(arguments)
    modes: list[Speculation] = list(dict.fromkeys(["off", options.speculation(arguments), *arguments.also]))
    if arguments.long and arguments.read_once:
        raise InputError("--long times the reading of its prompt, so it does not go with --read-once.")
    settings = options.required_load_settings(arguments)
    for mode in modes:
        check_speculation(mode, options.has_draft(arguments))
    lineup = choose_lineup(modes, programs, settings, arguments.contenders)
    with ExitStack() as stack:
        progress = stack.enter_context(ProgressLine())
        if programs:  # so that the servers are stopped on that signal too
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
            )
        loaded, contenders = stack.enter_context(lineup.started(settings, progress.on_event))
        manner = arguments.thinking, arguments.read_once
        bench = Bench(contenders, sampling, arguments.repeats, progress.show, datetime.now(), *manner)
        bench.warm_up()
        tokens = arguments.max_tokens or ANSWER_TOKENS
        runs = bench.run_long() if arguments.long else bench.run(workloads, tokens)

    against_off, ours = table.rows(runs, "off"), [str(mode) for mode in lineup.modes]
    versus = {peer: table.against_peer(runs, ours, names) for peer, names in lineup.peers.items()}
    against_copies, differing = table.against_copies(runs, ours), table.other_texts(runs, ours)
    best = [each for peer, rows in versus.items() for each in table.against_best(peer, rows)]
    if arguments.json:
        head = {"version": __version__, "settings": loaded.settings, "kernels": loaded.kernels}
        peers = {_KEYS[peer]: rows for peer, rows in versus.items()}
        parts = {
            "repeats": arguments.repeats,
            "rows": against_off,
            "against_copies": against_copies,
            "same_text": not differing,
            **peers,
            "against_best": best,
            "runs": runs,
        }
        print(json.dumps(to_plain(head | parts)))
    else:
        peer_rows = [row for rows in versus.values() for row in rows]
        print(table.as_text([*against_off, *against_copies, *peer_rows]))
        if best:
            print(f"\n{table.best_as_text(best)}")
        print(f"\nRatios are paired over {arguments.repeats} repeat(s), with their 95% interval.")
        named = ", ".join(dict.fromkeys(f"{run.contender} on {run.workload}" for run in differing))
        print(
            f"The text differs from off's for {named}." if named else "Every mode wrote the same text as off."
        )


def _programs(arguments: Namespace) -> dict[str, Path]:
    programs = {}
    for peer, text in ((LLAMA_CPP, arguments.llama_server), (IK, arguments.ik_server)):
        if text is None:
            continue
        if arguments.remote:
            raise InputError(f"A remote device serves one program at a time, so {peer} cannot share it.")
        if not (found := shutil.which(text) or shutil.which(clean_path(text))):
            raise InputError(f"There is no program at {text}. Give the path of llama-server itself.")
        programs[peer] = Path(found).absolute()
    return programs
