"""What each release stored still opens whole, and the JSON that it printed keeps its keys."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from outrider.chat.store import Store, default_path
from outrider.models.library import add_path, added_paths
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.stored.chats import everything_in
from tests.stored.json_keys import COMMANDS, keys_of, printed_json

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
