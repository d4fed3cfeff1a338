"""What release 0.1.0 stored still opens whole, and programs written against it still work."""

import importlib
import json
import re
import shutil
from contextlib import closing
from inspect import Signature
from pathlib import Path

import pytest

from outrider.chat.store import Store, default_path
from outrider.models.library import add_path, added_paths
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.released.chats import everything_in
from tests.released.surface import COMMANDS, keys_of, members_of, parameters_of, printed_json

HERE = Path(__file__).parent


def frozen(name):
    return json.loads((HERE / name).read_bytes())


def as_far_as(released, now):
    """`now`, without the keys that have been added since."""
    if isinstance(released, dict) and isinstance(now, dict):
        return {key: as_far_as(released[key], now[key]) for key in released.keys() & now.keys()}
    if isinstance(released, list) and isinstance(now, list | tuple) and len(released) == len(now):
        return list(map(as_far_as, released, now))
    return now


@pytest.fixture
def home(outrider_home):
    return shutil.copytree(HERE / "home", outrider_home)


def test_the_chats_open_whole_and_again_after_that(home):
    def in_this_systems_spelling(item):
        return item | {"path": str(Path(item["path"]))} if "path" in item else item

    released = json.loads((HERE / "chats-as-read.json").read_bytes(), object_hook=in_this_systems_spelling)
    for _ in range(2):
        with closing(Store(default_path(), pytest.fail)) as store:
            assert as_far_as(released, everything_in(store)) == released


@pytest.mark.qt_log_ignore("This plugin does not support", extend=True)
def test_the_window_opens_as_it_was_left(home, qapp):
    from tests.support.window import User

    released = frozen("home/settings.json")
    (home / "settings.json").write_text(json.dumps(released | {"load_at_start": False}))
    user = User()
    try:
        workspace, window = user.workspace, user.window
        main, draft = ModelSettings(Path("main.gguf"), 0, "q8_0"), ModelSettings(Path("draft.gguf"))
        assert workspace.settings == LoadSettings(main, draft, 256, 1)
        assert (workspace.sampling, workspace.speculation) == (Sampling(0.5, 20, 0.9, 0.1, 1.1, 7), 3)
        assert (window.theme_mode, window.answering.template) == ("dark", "ChatML")
        assert user.page.composer.tint.isChecked() and not user.page.composer.thinking.isChecked()
        assert (len(user.turns), user.box.toPlainText()) == (4, "not sent yet 🙂")
    finally:
        user.close()
    kept = released.keys() - {"layout", "load_at_start", "version"}
    after = as_far_as(released, json.loads((home / "settings.json").read_bytes()))
    assert {key: after[key] for key in kept} == {key: released[key] for key in kept}


def test_the_library_keeps_its_paths(home, tmp_path):
    add_path(tmp_path)
    assert added_paths() == [Path("/models"), Path("/mnt/Željko 田中/big.gguf"), tmp_path]


@pytest.mark.parametrize("command", COMMANDS)
def test_json_keeps_its_keys(command, home, tiny_main, tiny_draft, tmp_path):
    keys = keys_of(printed_json(command, tiny_main, tiny_draft, tmp_path))
    missing = set(frozen("json-keys.json")[command]) - keys
    if command == "doctor":  # what its lists hold depends on the machine
        missing = {key for key in missing if f"{key.partition('[]')[0]}[0]" not in keys}
    assert not missing


def fault_in(module, line):
    """Why a released name, or a call that it used to take, no longer works."""
    name, member, arguments = re.fullmatch(r"(\w+)(?:\.(\w+))?(?:\((.*)\))?", line).groups()
    if not hasattr(module, name) or (member and member not in members_of(getattr(module, name))):
        return "is gone"
    if arguments is None:
        return None
    words = arguments.split(", ") if arguments else []
    named = [word for word in words if word[0] != "*"]
    by_position = words[: next((place for place, word in enumerate(words) if word[0] == "*"), None)]
    try:
        now = Signature(parameters_of(getattr(module, name), member))
        now.bind(**{word: 0 for word in named if word[-1] != "="})
        now.bind(**{word.rstrip("="): 0 for word in named})
        given = [word.rstrip("=") for word in by_position]
        bound = now.bind_partial(*given).arguments
    except TypeError as error:
        return str(error)
    if any(bound.get(each, each) != each or (each in now.parameters and each not in bound) for each in given):
        return "takes its arguments in another order"
    stars = {re.match(r"\**", word)[0] for word in words if word.strip("*")} - {""}
    have = {
        {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind) for each in now.parameters.values()
    }
    return "no longer takes any number of arguments" if stars - have else None


def test_every_public_name_and_argument_is_still_there():
    faults = []
    for name, lines in frozen("names.json").items():
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            faults.append(f"{name}: {error}")
        else:
            faults += [f"{name}.{line} {fault}" for line in lines if (fault := fault_in(module, line))]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "line",
    [
        "gone",
        "Sampling.gone",
        "check_address(text)",
        "check_speculation(speculation)",
        "check_speculation(has_draft, speculation)",
        "check_speculation(speculation, has_draft=)",
        "check_address(address, *more)",
        "LoadSettings.to_json(indent=)",
    ],
)
def test_the_check_notices(line):
    assert fault_in(importlib.import_module("outrider.settings"), line)
