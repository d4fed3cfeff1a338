"""What each release stored still opens whole, and the JSON that it printed keeps its keys."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from outrider.chat.store import Store, default_path
from outrider.measure.results import export
from outrider.measure.results import store as results
from outrider.models.library import add_path, added_paths
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.stored.chats import everything_in
from tests.stored.json_keys import COMMANDS, keys_of, printed_json

HERE = Path(__file__).parent
RELEASES = "ee83840", "e4925c3"  # a folder for each, written by that commit's own code and never changed
RETIRED = "reply_at_once"  # of a result's prompt: it was in no manual, and always false there


def frozen(path):
    def as_today(item):
        item.pop(RETIRED, None)
        return item | {"path": str(Path(item["path"]))} if "path" in item else item

    return json.loads(path.read_bytes(), object_hook=as_today)


def as_far_as(released, now):
    """`now`, without the keys that have been added since."""
    if isinstance(released, dict) and isinstance(now, dict):
        return {key: as_far_as(released[key], now[key]) for key in released.keys() & now.keys()}
    if isinstance(released, list) and isinstance(now, list | tuple) and len(released) == len(now):
        return list(map(as_far_as, released, now))
    return now


@pytest.fixture(params=RELEASES)
def release(request, outrider_home):
    shutil.copytree(HERE / request.param / "home", outrider_home)
    return HERE / request.param


def test_the_chats_open_whole_and_again_after_that(release):
    released = frozen(release / "chats-as-read.json")
    for _ in range(2):
        with closing(Store(default_path(), pytest.fail)) as store:
            assert as_far_as(released, everything_in(store)) == released
            store.erase_deleted()


@pytest.mark.qt_log_ignore("This plugin does not support", extend=True)
def test_the_window_opens_as_it_was_left(release, outrider_home, qapp):
    from outrider.ui.chat.system_prompt import SystemPrompt
    from tests.support.window import User

    released = frozen(path := outrider_home / "settings.json")
    path.write_text(json.dumps(released | {"load_at_start": False}))
    main, draft = ModelSettings(Path("main.gguf"), 0, "q8_0"), ModelSettings(Path("draft.gguf"))
    user = User()
    try:
        workspace, window = user.workspace, user.window
        assert (workspace.speculation, window.theme_mode, window.answering.template) == (3, "dark", "ChatML")
        assert user.page.composer.tint.isChecked() and not window.answering.thinks
        assert user.box.toPlainText() == "not sent yet 🙂"
        if release.name == "ee83840":
            assert (workspace.settings, len(user.turns)) == (LoadSettings(main, draft, 256, 1), 4)
            assert workspace.sampling == Sampling(0.5, 20, 0.9, 0.1, 1.1, 7)
        else:
            assert (workspace.settings, len(user.turns)) == (
                LoadSettings(main, draft, 512, 1, (), "stock"),
                5,
            )
            assert workspace.sampling == Sampling(0.5, 20, 0.9, 0.1, 1.1, 7, 0.2, 0.3)
            assert (window.answering.max_tokens, window.answering.stop_strings) == (5, ("END", "\n\n"))
            assert window.findChild(SystemPrompt).names.currentText() == "Lawyer"
            window.show_page("compare")
            page = window.pages["compare"]
            boxes = page.race.prompt, page.kinds.own, page.tune.prompt
            assert [each.toPlainText() for each in boxes] == ["Race this", "One\nTwo", "Tune on this"]
        assert not workspace.preferences.trouble
    finally:
        user.close()
    kept = released.keys() - {"layout", "load_at_start", "version"}
    after = as_far_as(released, frozen(path))
    assert {key: after[key] for key in kept} == {key: released[key] for key in kept}


def test_the_library_keeps_its_paths(release, tmp_path):
    add_path(tmp_path)
    assert added_paths() == [Path("/models"), Path("/mnt/Željko 田中/big.gguf"), tmp_path]


@pytest.mark.parametrize("path", sorted(HERE.glob("*/home/results/*.json")), ids=lambda path: path.stem)
def test_a_result_opens_whole_and_can_be_exported(path):
    released, result = frozen(path), results.load(path)
    assert as_far_as(released, results.as_stored(result, released["title"])) == released
    assert all(write(result) for write in export.WRITERS.values())


@pytest.mark.parametrize("command", COMMANDS)
def test_json_keeps_its_keys(command, outrider_home, tiny_main, tiny_draft, tmp_path):
    shutil.copytree(HERE / RELEASES[-1] / "home", outrider_home)
    keys = keys_of(printed_json(command, tiny_main, tiny_draft, tmp_path))
    released = {key for each in RELEASES for key in frozen(HERE / each / "json-keys.json").get(command, ())}
    missing = {key for key in released - keys if not key.endswith(RETIRED)}
    if command.startswith("doctor"):  # what its lists hold depends on the machine
        missing = {key for key in missing if f"{key.partition('[]')[0]}[0]" not in keys}
    assert released and not missing
