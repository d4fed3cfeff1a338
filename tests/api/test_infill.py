"""llama-server's /infill, as llama.vim asks it."""

import json

import pytest

from tests.support.tiny import write_scripted

MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]


@pytest.fixture(scope="module")
def api(start, tmp_path_factory):
    model = write_scripted(tmp_path_factory.mktemp("api") / "coder.gguf", ["3", "4", "5"], added=MARKERS)
    return start().load(model, context=512)


def infill(api, **fields):
    return api.http.post("/infill", json={"input_prefix": "1", "prompt": "2", "input_suffix": "67"} | fields)


def test_the_middle_whole_and_streamed(api):
    whole = infill(api, n_indent=0, samplers=["top_k", "infill"], t_max_predict_ms=500).json()
    assert (whole["content"], whole["stop_type"], whole["tokens_evaluated"]) == (
        "345",
        "eos",
        4 + len(MARKERS),
    )
    *chunks, last = (
        json.loads(each[5:]) for each in infill(api, stream=True, stop=["5"]).text.split("\n\n")[:-1]
    )
    assert "".join(each["content"] for each in chunks) == "34" and not any(each["stop"] for each in chunks)
    assert (last["stop"], last["stop_type"], last["stopping_word"]) == (True, "word", "5")


def test_other_files_are_read_ahead_and_only_the_wanted_fields_come(api):
    extra = [{"filename": "other.py", "text": "8" * 100}]
    assert infill(api, input_extra=extra, n_predict=0).json()["content"] == ""
    wanted = ["content", "timings/cache_n", "timings/prompt_n", "content/none"]
    found = infill(api, input_extra=extra, n_predict=2, response_fields=wanted).json()
    assert found.pop("timings/cache_n") > 100 and found == {"content": "34", "timings/prompt_n": 1}


def test_errors_have_llama_servers_shape(api):
    error = infill(api, input_prefix="1" * 600).json()["error"]
    assert (error["code"], error["type"], error["n_ctx"]) == (400, "exceed_context_size_error", 512)
    assert "input_suffix" in infill(api, input_suffix=None).json()["error"]["message"]
