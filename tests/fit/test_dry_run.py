"""Files that llama.cpp refuses, and files that our own rules do not cover, against real loads."""

import json
from contextlib import closing

import pytest

from outrider.cli.main import main
from outrider.engine.dry_run import checked
from outrider.errors import InputError, OutriderError
from outrider.fit.advice.verdict import judge
from outrider.fit.estimate.memory import Footprint
from outrider.fit.estimate.plan import Question
from outrider.models.gguf import architectures
from outrider.models.gguf.dry_run import DryRunResult, probes_for
from outrider.models.gguf.info import inspect_model, with_dry_run
from outrider.runtime.devices import local_backends
from outrider.runtime.dry_run import dry_run
from outrider.runtime.model import LlamaModel
from outrider.settings import MAIN_REWIND_SNAPSHOTS, ModelSettings
from outrider.units import MIB
from tests.support import shapes
from tests.support.budgets import hide_other_programs, host
from tests.support.shapes import SMALL
from tests.support.sparse import write_sparse

SLIDING = shapes.dense("gemma3", 8, 512, 2048, 4, 1, 256, 4096, {"attention.sliding_window": 512}, tied=True)


@pytest.fixture(autouse=True)
def ordinary_files_are_known_to_load():
    """Here they are not."""


def measured(path):
    return DryRunResult(tuple(dry_run(path, probes_for(["q8_0"], with_sizes=True), DryRunResult())))


@pytest.mark.parametrize(
    ("blueprint", "kv_type"),
    [(SLIDING, "q8_0"), (shapes.hybrid(4, 256, 1024, 4096), "f16")],
    ids=["window", "state"],
)
def test_the_dry_run_puts_right_a_cache_that_the_rules_get_wrong(tmp_path, monkeypatch, blueprint, kv_type):
    for table in ("KNOWN", "SLIDING_PERIOD", "REWIND_SNAPSHOTS"):
        monkeypatch.setattr(architectures, table, {})
    settings = ModelSettings(write_sparse(tmp_path / "new.gguf", blueprint), kv_type=kv_type)
    with closing(LlamaModel(settings, 12000, 1, local_backends(), snapshots=MAIN_REWIND_SNAPSHOTS)) as model:
        real = pytest.approx(model.placements[-1].cache_mib, rel=0.01)
    rough = inspect_model(settings.path)
    before, after = (
        sum(Footprint(each.shape, settings, 12000, is_main=True).caches) / MIB
        for each in (rough, with_dry_run(rough, measured(settings.path)))
    )
    assert before != real
    assert after == real


@pytest.mark.parametrize(
    "blueprint",
    [
        SMALL.but(architecture="gptoss"),
        SMALL.but(tensors=SMALL.tensors | {"v.blk.0.attn_q.weight": ("F32", (64, 64))}),
        SMALL.but(tensors={name: each for name, each in SMALL.tensors.items() if "2.attn_k" not in name}),
    ],
    ids=["unknown architecture", "foreign tensor", "missing tensor"],
)
def test_a_file_that_llama_cpp_cannot_load_is_never_said_to_fit(tmp_path, blueprint):
    model = inspect_model(write_sparse(tmp_path / "sha256-abc", blueprint))
    assert judge(Question.of(model, None, (host(),), None)).headline.startswith("Not checked")
    with pytest.raises(InputError, match=r"llama\.cpp could not load .+Ollama"):
        with_dry_run(model, measured(model.path))


def test_the_result_is_kept_until_the_file_changes(tmp_path, monkeypatch, capsys):
    hide_other_programs(tmp_path, monkeypatch)
    path = write_sparse(tmp_path / "odd.gguf", SMALL.but(architecture="gptoss"))
    command = ["fit", "-m", str(path), "--card", "3090", "--ram", "32", "--json"]
    assert main(command) == 2
    assert "unknown model architecture: 'gptoss'" in capsys.readouterr().err
    with monkeypatch.context() as patch, pytest.raises(InputError, match="gptoss"):
        patch.delattr("outrider.engine.dry_run.Engine")
        checked(inspect_model(path))
    write_sparse(path, SMALL.but({"tokenizer.ggml.pre": "rare"}))
    assert main(command) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["verdict"], result["warnings"]) == ("fits", [])


def test_a_file_that_looks_ordinary_is_tried_once_too(tmp_path, monkeypatch):
    misshapen = SMALL.but(tensors=SMALL.tensors | {"blk.1.ffn_up.weight": ("Q4_K", (256, 256))})
    sound, broken = (
        inspect_model(write_sparse(tmp_path / f"{index}.gguf", each))
        for index, each in enumerate((SMALL, misshapen))
    )
    assert not (sound.shape.rough or broken.shape.rough)
    for _ in range(2):
        assert checked(sound) == sound
        with pytest.raises(InputError, match=r"blk\.1\.ffn_up\.weight' has wrong shape"):
            checked(broken)
        monkeypatch.setattr("outrider.engine.dry_run.Engine", None)
    with pytest.raises(InputError, match="wrong shape"):
        with_dry_run(broken)  # as the library's rows ask


def test_an_ordinary_file_is_still_sized_when_llama_cpp_will_not_start(tmp_path, monkeypatch):
    def call(engine, request, on_event):
        raise OutriderError("libllama.so is missing")

    monkeypatch.setattr("outrider.engine.dry_run.Engine.call", call)
    model = inspect_model(write_sparse(tmp_path / "small.gguf", SMALL))
    assert checked(model) == model
