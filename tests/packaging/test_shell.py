import sys

import pytest

from launcher.shell import SetupError, run


def test_a_failed_build_shows_its_progress_and_its_cause_and_logs_everything(tmp_path, capsys):
    lines = [
        "[10/40] a.cpp",
        "[2/2] the end of an inner build",
        "[ 50%] b.cpp",
        "b.cpp:3: error: no such type",
        *(f"remark {n}" for n in range(20)),
    ]
    with pytest.raises(SetupError, match=r"It failed\.\n +b\.cpp:3: error: no such type") as raised:
        run([sys.executable, "-c", f"print(*{lines}, sep='\\n'); exit(1)"], "It failed.", tmp_path / "log")
    assert "remark 19" not in str(raised.value)
    assert (tmp_path / "log").read_text().splitlines() == lines
    said = capsys.readouterr()
    assert said.out == ""
    assert said.err == "outrider:   20% compiled\noutrider:   50% compiled\n"
