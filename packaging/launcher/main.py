"""Takes the launcher's own options off the command line, sets up, and hands over."""

import os
from collections.abc import Sequence

from launcher import CHECKOUT
from launcher.builds import BACKENDS
from launcher.prepare import Setup, Wishes
from launcher.python import hand_over
from launcher.shell import SetupError, say


def split_arguments(words: Sequence[str]) -> tuple[Wishes, list[str]]:
    """Our own options, and the words that are left. Raises ValueError for a wrong back end."""
    tests = from_source = False
    backend = None
    rest = []
    remaining = iter(words)
    for word in remaining:
        option, has_value, value = word.partition("=")
        if word == "--":
            rest += [word, *remaining]
        elif word == "--test":
            tests = True
        elif word == "--from-source":
            from_source = True
        elif option == "--backend":
            backend = (value if has_value else next(remaining, "")).lower()
            if backend not in ("auto", *BACKENDS):
                raise ValueError(f"--backend takes auto, {', '.join(BACKENDS)}, not '{backend}'.")
        else:
            rest.append(word)
    return Wishes(tests, backend, from_source), rest


def main(words: Sequence[str], usage: str) -> int:
    try:
        wishes, rest = split_arguments(words)
    except ValueError as error:
        say(str(error))
        return 2
    setup = Setup(CHECKOUT)
    if rest in (["-h"], ["--help"]) and not wishes.tests:
        print(usage, flush=True)
        if not setup.is_ready(wishes):
            return 0  # nobody asks for help in order to wait for a compiler
    try:
        setup.bring_up_to_date(wishes, needs_window=wishes.tests or not rest or rest[0].startswith("-"))
    except (SetupError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("Set-up stopped. Start again to finish it.")
        return 1
    if wishes.tests:
        os.chdir(CHECKOUT)
    return hand_over([str(setup.environment.python), "-m", "pytest" if wishes.tests else "outrider", *rest])
