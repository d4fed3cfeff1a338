import os
import subprocess
import sys

import pytest

from outrider.cli.main import main


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_says_when_there_is_no_display(monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert main([]) == 1
    assert "There is no display" in capsys.readouterr().err


def test_says_when_qt_cannot_open_the_display():
    environment = os.environ | {"QT_QPA_PLATFORM": "no-such-platform"}
    done = subprocess.run([sys.executable, "-m", "outrider"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "outrider: The window cannot open on this display." in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"), [(["-m", "missing.gguf"], "missing.gguf"), (["-c", "512"], "--main")]
)
def test_bad_model_options_open_no_window(capsys, words, cause):
    assert main(words) == 2
    assert cause in capsys.readouterr().err
