"""llama.cpp aborts on a deep mixture with few tensors, such as Granite's, when its cache is quantised."""

import gguf
import pytest

from outrider.engine.dry_run import checked
from outrider.engine.requests import Generate, Load, SwapDraft
from outrider.errors import InputError
from outrider.json_files import write_cache
from outrider.models import tiny
from outrider.models.gguf import dry_run
from outrider.models.gguf.info import inspect_model
from outrider.prompting.message import Message, Prompt
from outrider.settings import LoadSettings, ModelSettings

HELLO = Generate(Prompt((Message("user", "Hello"),)), max_tokens=3)


@pytest.fixture(autouse=True)
def ordinary_files_are_known_to_load():
    """Here they are not."""


def write_mixture(path, pre_tokenizer, experts=8):
    width, inner, layers = 128, 32, 24
    writer = tiny.begin(path, "granitemoe", width, layers=layers)
    writer.kv_data[0]["granitemoe.feed_forward_length"] = gguf.GGUFValue(inner, gguf.GGUFValueType.UINT32)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(experts)
    for scale in ("logit", "residual", "embedding", "attention"):
        getattr(writer, f"add_{scale}_scale")(0.5)
    tiny.add_vocabulary(writer)
    writer.add_tokenizer_pre(pre_tokenizer)
    layer = tiny.attention_shapes(width) | {"ffn_gate_inp": (experts, width), "ffn_norm": (width,)}
    layer |= dict.fromkeys(("ffn_gate_exps", "ffn_up_exps"), (experts, inner, width))
    layer["ffn_down_exps"] = (experts, width, inner)
    for name, values in tiny.random_weights(tiny.model_shapes([layer] * layers, width), 0, 0):
        if name != "output.weight":
            writer.add_tensor(name, values)
    return tiny.finish(writer, path)


def test_an_abort_rules_out_only_its_own_cache_and_is_remembered(tmp_path, monkeypatch):
    model = inspect_model(write_mixture(tmp_path / "rough.gguf", "refact"))
    stale = {"result": {"sizes": [], "snapshot_bytes": 0, "refusal": "An earlier release said no."}}
    write_cache(dry_run._file_name(model.path), 2, stale)
    for _ in range(2):
        shape = checked(model, kv_types=["q8_0"]).shape
        assert model.shape.rough and not shape.rough
        assert [shape.takes_cache(each) for each in ("f16", "q8_0")] == [True, False]
        assert shape.dry_run.of(dry_run.Probe("q4_0")) is None
        monkeypatch.setattr("outrider.engine.dry_run.Engine", None)


def test_such_a_cache_is_refused_for_an_ordinary_file_too_and_the_loaded_model_lives(tmp_path, engine):
    path = write_mixture(tmp_path / "ordinary.gguf", "default")
    assert not inspect_model(path).shape.rough
    engine.call(Load(LoadSettings(ModelSettings(path), None, 512, 1)))
    with pytest.raises(InputError, match=r"cannot have a q8_0 cache.*Use the f16 cache"):
        engine.call(SwapDraft(ModelSettings(path, kv_type="q8_0")))
    assert len(engine.call(HELLO).tokens) == 3


def test_we_do_not_switch_flash_attention_off_where_the_graph_would_overflow(tmp_path, engine):
    path = write_mixture(tmp_path / "busy.gguf", "default", experts=12)
    engine.call(Load(LoadSettings(ModelSettings(path), None, 512, 1, kernels="stock")))
    assert len(engine.call(HELLO).tokens) == 3


def test_a_context_that_fails_leaves_the_others_to_give_the_sizes():
    probes = dry_run.probes_for([], with_sizes=True)
    result = dry_run.DryRunResult()
    while probe := result.next_of(probes):
        refusal = "llama.cpp aborts on it" if probe.context > 4096 or probe.snapshots else ""
        result = result.plus(dry_run.Probed(probe, 0 if refusal else 10 * probe.context, 7, refusal))
    assert result.has_sizes and not result.refusal()
    assert result.sizes("f16", 100_000, 4) == (1_000_000, 7)
