import os
import stat
import sys
from contextlib import closing

import pytest

from outrider.chat.store import Store, default_path
from outrider.cli.main import main
from outrider.files import write_text
from outrider.measure.results import store as results
from outrider.service.preferences import Preferences
from tests.support.chats import make_chat
from tests.support.races import tuning

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(home):
    found = (home, *home.iterdir())
    return {str(each.relative_to(home)) for each in found if each.stat().st_mode & 0o077}


def test_a_new_folder_and_its_files_are_the_owners_alone_and_an_export_is_not(outrider_home, tmp_path):
    with closing(Store(default_path(), print)) as store:
        store.save(make_chat("private"))
        Preferences().set("tint", True)
        result = results.save(tuning(), "title")
        assert (outrider_home / "chats.sqlite3-wal").exists() and not open_to_others(outrider_home)
    write_text(export := tmp_path / "chat.md", "for anyone")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (result, export)] == [0o600, 0o644]


@pytest.mark.parametrize("use", ["only ours", "other files", "like /tmp", "the user's home", "the usual one"])
def test_an_existing_folder_is_closed_unless_it_has_other_uses(outrider_home, monkeypatch, use):
    for name in ("models", "results", "cache"):
        (outrider_home / name).mkdir(parents=True)
    for name in ("chats.sqlite3", "chats-damaged-1.sqlite3-wal", "settings.json", "library.json"):
        (outrider_home / name).touch()
    others = {"notes.txt"} if use in ("other files", "the usual one") else set()
    for name in others:
        (outrider_home / name).touch()
    if use == "like /tmp":
        outrider_home.chmod(0o1777)
    elif use == "the user's home":
        monkeypatch.setenv("HOME", str(outrider_home))
    elif use == "the usual one":
        monkeypatch.setattr("outrider.paths.usual_home", lambda: outrider_home)
    assert main(["chats"]) == 0
    folder = set() if use in ("only ours", "the usual one") else {"."}
    assert open_to_others(outrider_home) == {"models", *folder, *others}
