import errno
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from outrider.service.loop import current_loop
from outrider.service.preferences import Preferences
from outrider.service.workspace import Workspace
from outrider.settings import Choice, ModelSettings, Sampling


@pytest.fixture
def path(outrider_home):
    outrider_home.mkdir()
    return outrider_home / "settings.json"


@contextmanager
def full_disk():
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", refuse)
        yield


def test_two_windows_keep_each_others_preferences(path):
    one, other = Preferences(), Preferences()
    one.set("theme", "dark")
    other.set("tint", True)
    later = Preferences()
    assert (later.get("theme", ""), later.get("tint", False), later.get("theme", 0)) == ("dark", True, 0)


def test_two_windows_that_save_at_once_lose_no_entry_and_bring_none_back(path):
    Preferences().set_entry("prompts", "old", "text")
    one, other = Preferences(), Preferences()
    one.set_entry("prompts", "old", None)

    def save(preferences, start):
        with closing(preferences):
            for number in range(start, start + 10):
                preferences.set_entry("prompts", str(number), "text")

    with ThreadPoolExecutor() as windows:
        list(windows.map(save, (one, other), (0, 10)))
    assert Preferences().get("prompts", {}).keys() == set(map(str, range(20)))


def test_damaged_or_newer_preferences_are_never_overwritten(path):
    path.write_bytes(b"\0\0\0")
    Preferences().set("tint", True)
    assert [each.read_bytes() for each in path.parent.glob("settings.damaged*")] == [b"\0\0\0"]
    path.write_text(newer := json.dumps({"version": 99.0}))
    with closing(Preferences()) as preferences:
        preferences.set("tint", True)
        assert preferences.has_unsaved and "newer version" in preferences.trouble
    assert path.read_text() == newer


def test_what_a_full_disk_refused_is_saved_once_there_is_room(path, monkeypatch):
    monkeypatch.setattr("outrider.service.preferences._RETRY_SECONDS", 0.01)
    preferences = Preferences()
    preferences.set_entry("prompts", "Lawyer", "First wording")
    with full_disk():
        preferences.set("open_chat", "abc")
        assert not (preferences.trouble or preferences.has_unsaved)
        preferences.set_entry("prompts", "Lawyer", "You review contracts.")
        preferences.set("theme", "dark")
        assert "No space left" in preferences.trouble and preferences.has_unsaved
    Preferences().set_entry("prompts", "Poet", "You rhyme.")
    current_loop().run_until(lambda: not preferences.trouble)
    prompts = {"Lawyer": "You review contracts.", "Poet": "You rhyme."}
    assert json.loads(path.read_text()) == {
        "version": 1,
        "open_chat": "abc",
        "theme": "dark",
        "prompts": prompts,
    }


@pytest.mark.parametrize("version", ["1.0", '"1"', "null", "NaN", "Infinity", "true", "[]"])
def test_an_odd_version_costs_nothing(path, version):
    path.write_text(f'{{"version": {version}, "max_tokens": 40.0}}')
    preferences = Preferences()
    assert (preferences.get("max_tokens", 0), preferences.trouble) == (40, "")
    preferences.set("tint", True)
    assert json.loads(path.read_text()) == {"version": 1, "max_tokens": 40, "tint": True}


@pytest.mark.parametrize(
    "odd",
    ["NaN", "-Infinity", "1e999", "9" * 5000, "9" * 12, '"x"', "true", "[1]", '{"a": {"b": {"c": {}}}}'],
    ids=len,
)
def test_an_odd_value_costs_only_itself_however_deep_it_lies(path, odd):
    models = {"context": "ODD", "threads": 3, "main": {"kv_type": "ODD", "gpu_layers": 7, "path": "a.gguf"}}
    stored = {
        "models": models,
        "models_by_main": {"b.gguf": {"main": {"path": "b.gguf"}, "context": 512, "threads": "ODD"}},
        "sampling": {"temperature": "ODD", "top_k": 5},
        "speculation": "ODD",
        "max_tokens": "ODD",
        "theme": "dark",
    }
    path.write_text(json.dumps(stored).replace('"ODD"', odd))
    with closing(Workspace()) as workspace:
        preferences = workspace.preferences
        assert workspace.choice == Choice(ModelSettings(Path("a.gguf"), 7), threads=3)
        assert (workspace.sampling, workspace.speculation) == (Sampling(top_k=5), "auto")
        assert preferences.get("max_tokens", 0) == 0
        assert "“models.context”, “models.main.kv_type”, “sampling.temperature”" in preferences.trouble
        workspace.choose(main=ModelSettings(Path("b.gguf")))
        assert workspace.choice.context == 512
    assert Preferences().get("theme", "") == "dark" and not list(path.parent.glob("*damaged*"))


@pytest.mark.parametrize("name", ["a\0.gguf", 5, None])
def test_a_path_that_no_file_can_have_costs_only_its_model(path, name):
    path.write_text(
        json.dumps({"models": {"main": {"path": "a.gguf"}, "draft": {"path": name}, "threads": 3}})
    )
    assert Preferences().get("models", Choice()) == Choice(ModelSettings(Path("a.gguf")), threads=3)


def test_two_windows_keep_each_others_remembered_models(tmp_path):
    with closing(Workspace()) as one, closing(Workspace()) as other:
        for workspace, name in ((one, "a"), (other, "b")):
            workspace.choose(main=ModelSettings(tmp_path / name), context=512)
            workspace.choose(main=ModelSettings(tmp_path / "last"))
    with closing(Workspace()) as restarted:
        assert [restarted.settings_for(tmp_path / name).context for name in "ab"] == [512, 512]
