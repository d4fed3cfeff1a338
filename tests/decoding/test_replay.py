import json

from tests.benchmarks.replay.__main__ import main
from tests.support.tiny import write_tiny


def test_the_replay_reports_each_card_and_a_useless_draft_gains_less(tmp_path, capsys):
    (prompts := tmp_path / "prompts.txt").write_text("ba be\n")
    big = write_tiny(tmp_path / "main.gguf")

    def gains(draft):
        main([*map(str, (big, draft, prompts)), "--json", "--threads", "1", "--cache", str(tmp_path)])
        return json.loads(capsys.readouterr().out)

    good, useless = gains(big), gains(write_tiny(tmp_path / "other.gguf", seed=5))
    assert list(good) == ["cuda-dense", "spark-dense", "mac-dense", "cuda-moe", "h200-dense", "h200-moe"]
    for card in good:
        assert min(good[card]["auto"], useless[card]["auto"]) > 0.95
        assert good[card]["auto_read_ahead"] > 1.05 * max(1, useless[card]["auto_read_ahead"])
        assert useless[card]["auto_read_ahead"] < 1.2  # what copies gain
        assert good[card]["auto"] > 2 or card == "cuda-moe"  # there, one answer is too short to repay a trial
        assert useless[card]["server_default"] < 1
        assert useless[card]["server_default"] <= useless[card]["server_best"]
