import shutil
import signal
import subprocess
import sys

import pytest

from launcher import CHECKOUT, floor, python
from launcher.environment import make_paths_relative
from launcher.main import split_arguments
from launcher.prepare import Setup, Wishes
from launcher.shell import SetupError


@pytest.mark.parametrize(
    ("words", "wishes", "rest"),
    [
        ("run --json hi", Wishes(), "run --json hi"),
        ("--test -k fit", Wishes(tests=True), "-k fit"),
        ("--starter --backend CUDA", Wishes(backend="cuda"), "--starter"),
        ("--backend=cpu --from-source doctor", Wishes(backend="cpu", from_source=True), "doctor"),
        ("run -- --test", Wishes(), "run -- --test"),
    ],
)
def test_the_launcher_takes_only_its_own_options(words, wishes, rest):
    assert split_arguments(words.split()) == (wishes, rest.split())


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [(["--help"], 0, "--from-source"), (["--backend", "tpu"], 2, "takes auto, cuda")],
)
def test_it_answers_with_the_standard_library_alone_and_installs_nothing(tmp_path, words, status, text):
    for folder in ("packaging", "app"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)

    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    command = [sys.executable, "-S", "-E", tmp_path / "packaging" / "start.py", *words]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status
    assert text in result.stdout + result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(
    ("system", "old", "enough", "text"),
    [
        ("darwin", "22.6.0", "23.0.0", "macOS 14"),
        ("linux", "2.31", "2.34", "has 2.31"),
        ("linux", "", "2.40", "another C library"),
        ("win32", "6.3.9600", "10.0.19045", "Windows 10"),
    ],
)
def test_each_system_has_its_floor(system, old, enough, text):
    assert text in floor.shortfall(system, old, True)
    assert floor.shortfall(system, enough, True) is None
    assert "64-bit" in floor.shortfall(system, enough, False)


def test_a_system_below_the_floor_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    monkeypatch.setattr(floor, "_version", lambda: "2.17")
    with pytest.raises(SetupError, match="Nothing has been downloaded"):
        Setup(tmp_path).bring_up_to_date(Wishes(), needs_window=False)
    assert not (tmp_path / ".venv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="there, the py launcher is asked")
def test_another_python_is_found_past_a_broken_one_or_else_its_source_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(python, "_FOLDERS", ())
    monkeypatch.setattr(python, "_FRAMEWORK", str(tmp_path))
    monkeypatch.setattr(python.os, "execv", lambda _, command: sys.exit(command))
    (tmp_path / "python3.15").write_text("#!/bin/sh\nexit 127\n")  # as a version manager's shim
    (tmp_path / "python3.15").chmod(0o755)
    assert "install" in python.start_another(["start.py"])
    (tmp_path / "python3.12").symlink_to(sys.executable)
    with pytest.raises(SystemExit) as handed_over:
        python.start_another(["start.py", "doctor"])
    assert handed_over.value.code == [str(tmp_path / "python3.12"), "start.py", "doctor"]


def test_an_editable_install_does_not_spell_out_the_users_name(tmp_path):
    checkout = tmp_path / "Zoë 李"
    (site := checkout / ".venv" / "Lib" / "site-packages").mkdir(parents=True)
    (file := site / "_editable_impl_outrider.pth").write_bytes(str(checkout / "app").encode())
    for _ in range(2):  # as after each install
        make_paths_relative(site)
        assert (site / file.read_text("ascii")).resolve() == (checkout / "app").resolve()


def test_on_windows_ctrl_c_is_left_to_the_app(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(subprocess, "call", lambda _: signal.raise_signal(signal.SIGINT) or 7)
    usual = signal.signal(signal.SIGINT, lambda *_: pytest.fail("the launcher was interrupted"))
    try:
        assert python.hand_over(["python"]) == 7
    finally:
        signal.signal(signal.SIGINT, usual)
