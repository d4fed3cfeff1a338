import json
import subprocess
import sys

import pytest

from launcher import CHECKOUT
from tests.benchmarks.card.widths import measure_widths
from tests.benchmarks.replay.__main__ import main as replay
from tests.benchmarks.replay.cards import Card, Pace, measured
from tests.support.lenders import lenders
from tests.support.simulation import FakeClock


class Paced:
    def __init__(self, card, steps, change):
        self.clock, self._pace = FakeClock(), Pace(card, steps, change)

    def decode(self, tokens, rows):
        self.clock.now += self._pace(rows)

    def read(self, _):
        pass

    rewind = read


def test_the_measurement_gives_back_the_card_that_made_the_times(tmp_path):
    true = Card(
        lambda rows: 1 + (rows - 1) / 10,
        0.1,
        lambda rows: rows**0.5,
        0.04,
        change=(0.3, 0.2),
        draft_change=(0.4, 0.1),
        stall=2.0,
    )
    big, small = Paced(true, true.main, true.change), Paced(true, true.draft, true.draft_change)
    result = {
        "branches": 12,
        "main": measure_widths(big, 0, 1, clock=big.clock),
        "draft": measure_widths(small, 0, 1, (1, 2, 4, 8), small.clock),
    }
    (path := tmp_path / "card.json").write_text(json.dumps(result))
    found = measured(path)
    figures = (
        found.main(11),
        found.draft_step,
        found.draft_curve(4),
        found.step_seconds,
        *found.change,
        *found.draft_change,
        found.stall,
    )
    assert figures == pytest.approx((2, 0.1, 2, 0.04, 0.3, 0.2, 0.4, 0.1, 2), rel=0.01)


def test_it_runs_on_a_remote_device_and_feeds_the_replay(tmp_path, tiny_main, capsys):
    output = tmp_path / "card.json"
    with lenders(1) as (address,):
        small = ["--size", "small", "--repeats", "1", "--tokens", "8", "--threads", "1", "--remote", address]
        subprocess.run(
            [sys.executable, "-m", "tests.benchmarks.card", output, *small], cwd=CHECKOUT, check=True
        )
    memory = json.loads(output.read_text())["memory"][0]
    assert memory["device"] == address and memory["layers"] >= 5
    assert memory["llama_cpp_mib"] == pytest.approx(memory["estimate_mib"], rel=0.25)
    assert not list(tmp_path.rglob("?.gguf"))

    (prompts := tmp_path / "prompts.txt").write_text("ba be\n")
    options = ["--measured", output, "--cache", tmp_path, "--threads", 1, "--json"]
    replay([*map(str, (tiny_main, tiny_main, prompts, *options))])
    assert json.loads(capsys.readouterr().out)["measured"]["auto"] > 0
