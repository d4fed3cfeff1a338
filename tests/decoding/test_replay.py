import json
import time

from outrider.decoding.planner.planner import Planner
from tests.benchmarks.replay.__main__ import main
from tests.support.tiny import write_tiny


def replay(folder, big, draft, *options):
    (prompts := folder / "prompts.txt").write_text("ba be\n")
    main([*map(str, (big, draft, prompts)), "--json", "--threads", "1", "--cache", str(folder), *options])


def test_the_replay_reports_each_card_and_a_useless_draft_gains_less(tmp_path, tiny_main, capsys):
    for draft in (tiny_main, write_tiny(tmp_path / "other.gguf", seed=5)):
        replay(tmp_path, tiny_main, draft, "--no-own-time")
    good, useless = map(json.loads, capsys.readouterr().out.splitlines())
    assert list(good) == ["cuda-dense", "spark-dense", "mac-dense", "cuda-moe", "h200-dense", "h200-moe"]
    for card in good:
        assert good[card]["auto"] > (0.97 if card.endswith("moe") else 2)
        assert useless[card]["server_default"] < 0.85 < useless[card]["auto"] < 1.5  # what copies gain
        assert useless[card]["server_default"] <= useless[card]["server_best"]


def test_our_own_work_counts_unless_it_is_left_out(tmp_path, tiny_main, capsys, monkeypatch):
    now, propose = [0.0], Planner.propose

    def slow(*arguments):
        now[0] += 0.05
        return propose(*arguments)

    monkeypatch.setattr(time, "thread_time", lambda: now[0])
    monkeypatch.setattr(Planner, "propose", slow)
    for options in ((), ("--no-own-time",)):
        replay(tmp_path, tiny_main, tiny_main, "--cards", "cuda-dense", *options)
    counted, left_out = (json.loads(each)["cuda-dense"] for each in capsys.readouterr().out.splitlines())
    assert counted["auto"] < 0.8 * left_out["auto"]
    assert counted["server_default"] == left_out["server_default"]
