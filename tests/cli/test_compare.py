import json
import signal

import pytest

from outrider.cli.main import main
from outrider.cli.progress import ProgressLine
from outrider.measure.results import export, store
from tests.support.tiny import write_tiny


@pytest.fixture
def models(tiny_main, tiny_draft):
    return [
        "-m",
        str(tiny_main),
        "-md",
        str(tiny_draft),
        "--threads",
        "1",
        "-c",
        "1024",
        "--max-tokens",
        "24",
    ]


def test_compare_prints_what_it_stores_and_exports(models, capsys, tmp_path):
    exported = tmp_path / "race.json"
    assert main(["compare", *models, "--speculate", "3", "--json", "--export", str(exported), "ba be"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["identical"], printed["first_difference"]) == (True, None)
    assert printed["off"]["tokens"] == printed["on"]["tokens"]
    assert printed["off"]["drafted"] == 0 < printed["on"]["drafted"]
    assert printed["speedup_low"] <= printed["speedup"] <= printed["speedup_high"]
    assert printed == json.loads(exported.read_text()) == export.to_json(store.load(*store.stored_paths()))


def test_prompts_from_a_file_as_windows_saves_it(models, capsys, tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("ba bé\r\n\r\nki ko\r\n".encode("utf-16"))
    assert main(["compare", *models, "--repeats", "1", "--workloads", str(path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "2 prompts" in lines[0]
    heading = next(index for index, line in enumerate(lines) if line.startswith("Work"))
    assert [line[:5] for line in lines[heading + 1 : heading + 3]] == ["ba bé", "ki ko"]


def test_ctrl_c_prints_the_partial_result(models, capsys, monkeypatch):
    def interrupt(_, label, fraction):
        if "run 2" in label and signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(ProgressLine, "show", interrupt)
    try:
        assert main(["compare", *models, "--json", "ba"]) == 1
    finally:
        signal.signal(signal.SIGINT, usual)
    printed = json.loads(capsys.readouterr().out)
    assert (printed["partial"], len(printed["runs"])) == (True, 2)


def test_tune_ranks_every_named_draft(models, capsys, tmp_path):
    second = write_tiny(tmp_path / "second.gguf", noise=0.3)
    assert main(["tune", *models, "--draft", str(second), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert {each["name"] for each in printed["ranked"]} == {None, "tiny-draft F32", "second F32"}
    speeds = [each["tokens_per_second"] for each in printed["ranked"]]
    assert speeds == sorted(speeds, reverse=True)
    assert printed["best"]["measured"]
    assert printed == export.to_json(store.load(*store.stored_paths("tune")))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare -m MAIN hi", "--speculate copy"),
        ("compare -m MAIN -md MAIN --speculate off hi", "nothing to compare"),
        ("compare -m MAIN -md gone.gguf hi", "gone.gguf"),
        ("compare -m MAIN -md MAIN --repeats 0 hi", "--repeats"),
        ("compare -m MAIN -md MAIN", "PROMPT"),
        ("compare hi", "--main"),
        ("compare -m MAIN -md MAIN --workload poem", "code, edit"),
        ("compare -m MAIN -md MAIN --workloads BAD", "bad.jsonl, line 3"),
        ("compare -m MAIN -md MAIN --export out.png hi", "must end in"),
        ("tune -m MAIN --speculate 4", "every length"),
        ("tune -m MAIN -md gone.gguf", "gone.gguf"),
    ],
)
def test_bad_input_is_named(words, message, tiny_main, tmp_path, capsys):
    (bad := tmp_path / "bad.jsonl").write_text('{"prompt": "a"}\n\n{"prompt": \n')
    assert main([{"MAIN": str(tiny_main), "BAD": str(bad)}.get(word, word) for word in words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not store.stored_paths()
