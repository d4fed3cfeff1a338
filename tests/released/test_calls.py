"""What `compat/old` imitates, and what has gained arguments, is really called as in release 0.1.0."""

import importlib
import inspect
import json
import re
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.released import program
from tests.released.surface import arguments_text, parameters_of

HERE = Path(__file__).parent


def place_of(code):
    return code.co_filename, code.co_firstlineno


@contextmanager
def watching():
    codes, places = set(), set()

    def note(frame, event, _):
        codes.add(frame.f_code)

    sys.setprofile(note)
    threading.setprofile(note)
    try:
        yield places
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    places.update(map(place_of, list(codes)))


def watched(session, function, *arguments):
    with watching() as places:
        function(session, *arguments)
    return places


def changed_functions():
    """Records and protocols have no code to run, so binding their arguments is their whole check."""
    for module, lines in json.loads((HERE / "names.json").read_bytes()).items():
        for found in filter(None, map(re.compile(r"(\w+)(?:\.(\w+))?(\(.*\))").fullmatch, lines)):
            name, member, arguments = found.groups()
            owner = getattr(importlib.import_module(module), name)
            function = getattr(owner, member or "__init__") if inspect.isclass(owner) else owner
            code = getattr(inspect.unwrap(function), "__code__", None)
            if code and Path(code.co_filename).is_file() and not getattr(owner, "_is_protocol", False):
                is_imitated = function.__module__.startswith("outrider.compat.")
                if is_imitated or arguments_text(parameters_of(owner, member)) != arguments:
                    yield f"{module}.{found[0]}", place_of(code)


def test_a_program_of_that_release_still_works(tiny_settings, engine, hub, qapp, tmp_path):
    from tests.support.window import wait_until

    changed = dict(changed_functions())  # first, since imports are slow while calls are watched
    with watching() as called:
        program.text_and_files(tiny_settings, hub)
        program.fitting(tiny_settings)
        program.decoding()
        called |= program.measuring(
            engine, tiny_settings, HERE.parent / "measure/format-1/tune.json", watched
        )
        program.window(tiny_settings, tmp_path, wait_until)
    never = [name for name, place in changed.items() if place not in called]
    assert not never, "Call these in program.py, as release 0.1.0 took them:\n" + "\n".join(never)
