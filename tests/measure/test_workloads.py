import json

import pytest

from outrider.errors import InputError
from outrider.measure.workloads import Workload, built_in_workloads, read_workloads

LINES = '{"name": "a", "temperature": 0, "prompt": "Café\\nau lait"}\n\n  \n'
LINES += '"Just text"\n{"name": "a", "prompt": "x"}\n'


def test_the_six_built_in_kinds():
    assert [each.name for each in built_in_workloads()] == [
        "code",
        "edit",
        "json",
        "proofread",
        "explain",
        "story",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["prompts.jsonl", "prompts.jsonl.txt"])
def test_json_lines_as_editors_save_them(tmp_path, encoding, name):
    (tmp_path / name).write_bytes(LINES.replace("\n", "\r\n").encode(encoding))
    assert read_workloads(tmp_path / name, encoding if encoding == "cp1252" else None) == [
        Workload("a", "Café\nau lait", 0),
        Workload("prompt 2", "Just text"),
        Workload("a (line 5)", "x"),
    ]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["p.json", "p.txt"])
def test_a_json_array(tmp_path, name, indent):
    (tmp_path / name).write_text(json.dumps([{"prompt": "One", "temperature": 0}, "Two"], indent=indent))
    assert read_workloads(tmp_path / name) == [Workload("prompt 1", "One", 0), Workload("prompt 2", "Two")]


def test_plain_text_may_begin_with_a_bracket(tmp_path):
    (tmp_path / "p.txt").write_text("[1] Who wrote it?\n")
    assert read_workloads(tmp_path / "p.txt") == [Workload("prompt 1", "[1] Who wrote it?")]


def test_plain_text_is_a_prompt_a_line(tmp_path):
    (tmp_path / "p.txt").write_text("One {thing}\n\nAnother\n")
    assert [each.prompt for each in read_workloads(tmp_path / "p.txt")] == ["One {thing}", "Another"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"fine"\n\n{"prompt": "cut', "line 3: not JSON"),
        ('{"text": "hi"}', 'line 1: there is no "prompt"'),
        ('[\n{"prompt": "a"},\n{"prompt" "b"}]', "line 3: not JSON"),
        ("[]", "holds no prompts"),
        ("[1]", 'item 1: there is no "prompt"'),
        ('{"prompt": "hi", "temperature": "0,7"}', 'line 1: "temperature" must be a number'),
        ("\n", "holds no prompts"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, cause):
    (tmp_path / "p.jsonl").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_workloads(tmp_path / "p.jsonl")
