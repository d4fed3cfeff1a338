"""outrider serve: the local API, with no window."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress

from outrider.api.server import Server
from outrider.api.settings import KEY_VARIABLE, ServeSettings, is_loopback
from outrider.chat.figures import kept_text
from outrider.cli import options
from outrider.cli.progress import ProgressLine
from outrider.service.preferences import Preferences
from outrider.service.serving import Served, Serving
from outrider.service.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    usual, add = ServeSettings(), parser.add_argument
    add("--host", default=usual.host, help="any but a loopback address needs a key (default: %(default)s)")
    add("--port", type=int, default=usual.port, metavar="N", help="0 is any free one (default: %(default)s)")
    add("--api-key", metavar="KEY", help=f"what clients must send (default: ${KEY_VARIABLE}, or none)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name of this machine")
    add("--allow-origin", action="append", default=[], metavar="URL", help="a web page that may use the API")
    add(
        "--speculate",
        type=options.speculation_mode,
        default="auto",
        metavar="auto|copy|off|N",
        help="as for 'run' (default: auto)",
    )
    options.add_model_options(parser)


def execute(arguments: Namespace) -> None:
    key = os.environ.get(KEY_VARIABLE, "") if arguments.api_key is None else arguments.api_key
    allowed = tuple(arguments.allow_host), tuple(arguments.allow_origin)
    address = ServeSettings(arguments.host, arguments.port, key.strip(), *allowed)
    speculation, settings = options.speculation(arguments), options.required_load_settings(arguments)
    with closing(Workspace(Preferences(read_only=True))) as workspace:
        workspace.set_choice(settings)
        workspace.set_speculation(speculation)
        serving = Serving(workspace)
        serving.ended.connect(lambda served: _log(_line(served)))
        workspace.engine_lost.connect(lambda error: _log(f"{error} The next request loads the models again."))
        # The port comes first: to hear that it is taken should not take a load.
        with closing(Server(serving, address)) as server, suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with ProgressLine() as progress:
                workspace.load_progress.connect(progress.on_event)
                loaded = workspace.load().wait()
                workspace.load_progress.disconnect(progress.on_event)
            if not is_loopback(address.host):
                _log(f"Listening on {address.host} without encryption: the key and all text can be read.")
            print(f"Serving {loaded.settings.main.path.stem} at {server.url} (Ctrl+C stops)", flush=True)
            workspace.loop.run_until(lambda: False)


def _line(served: Served) -> str:
    figures = ""
    if served.record:
        totals = served.record.totals
        speed = f", {totals.tokens_per_second:.1f} tok/s" if totals.tokens_per_second else ""
        kept = f", {kept_text(totals)}" if totals.guessed else ""
        figures = f" [{served.prompt_tokens} + {totals.tokens} tokens{speed}{kept}]"
    return f"{served.route}: {served.outcome}{figures}"


def _log(text: str) -> None:
    """A client's words must not pass for a line of their own, or for the terminal's codes."""
    print("outrider:", "".join(each if each.isprintable() else " " for each in text), file=sys.stderr)
