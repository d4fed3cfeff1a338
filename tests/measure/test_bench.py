import json
import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from outrider.cli.main import main
from outrider.engine.client import Engine
from outrider.engine.requests import Load
from outrider.errors import InputError
from outrider.measure.bench.lineup import IK, LLAMA_CPP, STOCK, choose_lineup
from outrider.measure.bench.runs import Bench, BenchRun, EngineContender, Timing
from outrider.measure.bench.table import against_best, against_peer, best_as_text, other_texts, rows
from outrider.measure.results.ratios import paired_ratio
from outrider.measure.workloads import Workload
from outrider.prompting.message import Message, Prompt
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support.races import answer


def timing(tokens, first, total):
    return Timing("text", tokens, first, total, 0.1)


def test_a_paired_ratio_is_a_geometric_mean_with_students_interval():
    ratio = paired_ratio([(2, 1), (40, 10), (8, 1)])
    assert ratio.value == pytest.approx(4)
    assert ratio.high == pytest.approx(4 * 2 ** (4.303 / 3**0.5))
    assert str(paired_ratio([(3, 2)])) == "1.50x"


def test_rows_keep_the_prompt_apart_and_allow_for_answers_of_other_lengths():
    runs = [
        BenchRun("a", "off", 0, timing(11, 2, 12)),
        BenchRun("a", "auto", 0, timing(5, 2, 3)),
        BenchRun("b", "off", 0, timing(11, 2, 12)),
        BenchRun("b", "auto", 0, timing(11, 2, 12)),
    ]
    table = {(row.workload, row.contender): row for row in rows(runs, "off")}
    assert (table["a", "auto"].tokens_per_second, table["a", "auto"].speedup.value) == pytest.approx((4, 4))
    assert table["a", "auto"].request_speedup.value == pytest.approx(12 / 4.5)
    assert table[None, "auto"].speedup.value == pytest.approx(2)


def test_a_peers_best_setting_is_chosen_for_each_measure():
    timings = {"auto": timing(11, 1, 2), "ik off": timing(11, 0.5, 3), "ik draft": timing(11, 2, 4)}
    runs = [BenchRun("a", name, 0, each) for name, each in timings.items()]
    (best,) = against_best(IK, against_peer(runs, ["auto"], ["ik off", "ik draft"]))
    assert (best.answer.against, best.request.against) == ("ik draft", "ik off")
    assert (best.answer.speedup.value, best.request.request_speedup.value) == pytest.approx((2, 1.5))
    assert "10.0 : 5.0" in best_as_text([best]) and "5.5 : 3.7" in best_as_text([best])


def test_contenders_are_picked_by_name(tiny_settings):
    def lineup(wanted):
        return choose_lineup(["off", "auto", 3], {LLAMA_CPP: Path(), IK: Path()}, tiny_settings, wanted)

    counts = [[len(lineup(each).peers[peer]) for peer in (STOCK, LLAMA_CPP, IK)] for each in (None, "*")]
    assert counts == [[0, 3, 4], [3, 6, 8]]
    picked = lineup("Auto, stock auto,server tuned*,")
    assert (picked.modes, picked.stock_modes) == (["off", "auto"], ["auto"])
    assert picked.peers == {STOCK: ["stock auto"], LLAMA_CPP: ["server tuned", "server tuned no-fa"], IK: []}
    with pytest.raises(InputError, match=r"called 'ik'\. They are: .*ik draft"):
        lineup("ik")


class Recorder:
    def __init__(self, name, log):
        self.name, self.log = name, log

    def answer(self, prompt, sampling, max_tokens, fresh):
        self.log.append((self.name, sampling.seed, fresh, len(prompt.messages)))
        return timing(max_tokens, 1, 2)


def test_contenders_alternate_share_a_seed_and_start_fresh_but_for_the_follow_up():
    log = []
    bench = Bench([Recorder("x", log), Recorder("y", log)], Sampling(), 2, lambda *_: None, datetime.now())
    bench.run([Workload("a", "hi")], 9)
    wake_ups, timed = log[::2], log[1::2]
    assert timed == [("x", 1, True, 1), ("y", 1, True, 1), ("y", 2, True, 1), ("x", 2, True, 1)]
    assert wake_ups == [(name, None, True, 1) for name in "xyyx"]
    bench.run_long()
    assert log[9:11] == [("x", 1, True, 1), ("x", 1, False, 3)]


def test_a_prompt_that_is_read_once_is_read_before_the_timed_run_and_never_dropped():
    log = []
    bench = Bench([Recorder("x", log)], Sampling(), 1, lambda *_: None, datetime.now(), read_once=True)
    (run,) = bench.run([Workload("a", "hi")], 9)
    assert (log, run.timing.tokens) == ([("x", None, False, 1), ("x", 1, False, 1)], 9)


def test_a_mode_that_writes_another_text_is_found():
    runs = [BenchRun("a", name, 0, timing(9, 1, 2)) for name in ("off", "auto", "copy", "ik off")]
    runs[2:] = [replace(run, timing=replace(run.timing, text="other")) for run in runs[2:]]
    assert other_texts(runs, ["off", "auto", "copy"]) == [runs[2]]


def test_an_empty_long_answer_is_refused():
    silent = Recorder("x", [])
    silent.answer = lambda *_: timing(0, 1, 1)
    with pytest.raises(InputError, match="'long edit' is too short"):
        Bench([silent], Sampling(), 1, lambda *_: None, datetime.now()).run_long()


def test_bench_and_run_give_one_answer_one_speed():
    ended = answer(4, stop="end")
    last = replace(ended.rounds[-1], tokens=(), pieces=(), elapsed=1.5)
    ended = replace(ended, rounds=(*ended.rounds, last), total_seconds=1.6)
    engine = SimpleNamespace(call=lambda *_: ended)
    timed = EngineContender(engine, "off").answer(Prompt(()), Sampling(), 9, True)
    assert timed.tokens_per_second == ended.tokens_per_second == 8


def test_a_follow_up_that_lost_its_conversation_is_not_timed(tiny_main):
    turns = Message("user", "word " * 500), Message("assistant", "Done."), Message("user", "And now?")
    with Engine() as engine:
        engine.call(Load(LoadSettings(ModelSettings(tiny_main), None, 256, 1)))
        with pytest.raises(InputError, match="256 tokens cannot hold the conversation"):
            EngineContender(engine, "off").answer(Prompt(turns), Sampling(seed=1), 4, False)


@pytest.fixture
def bench(capsys, tmp_path, tiny_main, tiny_draft):
    def bench(*words):
        (tmp_path / "p.txt").write_text("one\ntwo\n")
        models = ["-m", str(tiny_main), "-md", str(tiny_draft), "--threads", "1", "--temperature", "0"]
        small = ["--workloads", str(tmp_path / "p.txt"), "--repeats", "2", "--max-tokens", "12"]
        return main(["bench", *models, *small, *words]), *capsys.readouterr()

    return bench


def test_the_command_runs_every_mode_on_every_workload(bench):
    result = json.loads(bench("--also", "2", "--also", "copy", "--read-once", "--thinking", "--json")[1])
    assert len(result["runs"]) == 2 * 2 * 4
    assert result["same_text"]
    assert {row["contender"] for row in result["against_copies"]} == {"auto", "2"}
    assert len({(run["workload"], run["timing"]["text"]) for run in result["runs"]}) == 2
    means = [row["contender"] for row in result["rows"] if row["workload"] is None]
    assert means == ["off", "auto", "2", "copy"]


def test_the_stock_kernels_are_a_peer(bench):
    result = json.loads(bench("--contenders", "auto,stock *", "--json")[1])
    pairs = [(row["contender"], row["against"]) for row in result["against_stock_kernels"]]
    assert pairs == [("off", "stock off"), ("auto", "stock off"), ("auto", "stock auto")]
    assert [each["answer"]["contender"] for each in result["against_best"]] == ["off", "auto"]


def test_a_server_that_is_not_there_is_bad_input(bench, tmp_path):
    status, _, err = bench("--llama-server", str(tmp_path / "llama-server"))
    assert status == 2 and "no program at" in err


@pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="set LLAMA_SERVER to a llama-server program")
def test_the_real_server_takes_our_flags_and_writes_our_text(bench):
    result = json.loads(bench("--llama-server", os.environ["LLAMA_SERVER"], "--json")[1])
    texts = {(run["workload"], run["timing"]["text"].strip()) for run in result["runs"]}
    assert len(result["runs"]) == 2 * 2 * 5 and len(texts) == 2
    assert [row["against"] for row in result["against_llama_server"]][-1] == "server tuned"


@pytest.mark.skipif("IK_SERVER" not in os.environ, reason="set IK_SERVER to ik_llama.cpp's llama-server")
def test_the_forks_server_takes_our_flags_and_leaves_no_log(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = json.loads(bench("--ik-server", os.environ["IK_SERVER"], "--json")[1])
    assert len(result["runs"]) == 2 * 2 * 6
    assert [each["peer"] for each in result["against_best"]] == [IK, IK]
    assert not list(tmp_path.glob("*.log"))
