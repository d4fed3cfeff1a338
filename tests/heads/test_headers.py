"""What is known of a head before it is loaded: its kind, whether it can run, and its memory."""

import re
from contextlib import closing
from dataclasses import replace

import pytest

from outrider import paths
from outrider.errors import InputError
from outrider.fit.estimate.placement import make_plan
from outrider.fit.estimate.prepare import ask
from outrider.hardware.device import HOST_ID, Device
from outrider.models.gguf.header import read_header
from outrider.models.gguf.heads import read_builtin, read_head
from outrider.models.gguf.info import inspect_draft, inspect_model
from outrider.models.library import rank_drafts, scan_library
from outrider.models.library.pairing import check_pair
from outrider.runtime.devices import local_backends
from outrider.runtime.heads.context import HeadContext
from outrider.settings import LoadSettings, ModelSettings
from outrider.units import GIB, MIB
from tests.support.heads import PAIRS, write_pair
from tests.support.runtime import opened
from tests.support.tiny import write_tiny

HOST = Device(HOST_ID, "CPU", "host", 64 * GIB, 64 * GIB)


def edited(path, without=None, **keys):
    header = read_header(path)
    metadata = header.metadata | {f"{header.architecture}.{key}": value for key, value in keys.items()}
    tensors = tuple(each for each in header.tensors if not (without and without in each.name))
    return replace(header, metadata=metadata, tensors=tensors)


@pytest.mark.parametrize(
    ("name", "main", "changes", "words"),
    [
        ("assistant", "eagle3", {}, "needs a 'gemma4' model"),
        ("assistant", "assistant", {"attention.head_count_kv": 1}, "attention heads differ"),
        ("mtp", "layered", {}, "needs a 'qwen35' model"),
        ("eagle3", "eagle3", {"target_hidden_size": 64}, "made for a model 64 wide"),
        ("eagle3", "eagle3", {"embedding_length": 64}, "shares the main model's matrices"),
        ("eagle3-sliding", "eagle3", {}, "reads layer 3"),
        ("dflash", "built-in", {"target_layers": (0, 3)}, "layers are 0 to 2"),
        ("dflash", "gemma3", {}, "does not give out the hidden rows"),
        ("dflash", "padded", {}, "has 337 tokens"),
    ],
)
def test_a_head_that_would_abort_is_refused(pair, tmp_path, name, main, changes, words):
    others = {"gemma3": {"architecture": "gemma3"}, "padded": {"extra_words": ["x"]}}
    path = write_tiny(tmp_path / "m.gguf", width=128, **others[main]) if main in others else pair(main).main
    head, shape = read_head(edited(pair(name).head, **changes), "head")
    pairing = check_pair(
        inspect_model(path), replace(inspect_draft(pair(name).head, None), head=head, shape=shape)
    )
    assert not pairing.compatible
    assert words in pairing.reason


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("mtp", {"without": "eh_proj"}, "weights of its MTP layers are missing"),
        ("mtp", {"nextn_predict_layers": 2}, "cannot run 2 MTP layers"),
        ("eagle3", {"target_layers": (0, 1)}, "reads 2 layers"),
        ("eagle3", {"target_layers": (0, -1, 2)}, "which layers"),
        ("dflash", {"block_size": 1}, "no room for a guess"),
        ("dflash", {"lilicorr.hidden_size": 8}, "LiliCorr"),
    ],
)
def test_a_head_that_suits_no_model_is_refused(pair, name, changes, words):
    with pytest.raises(InputError, match=words):
        read_head(edited(pair(name).head, **changes), "head")


def test_a_head_is_no_main_model_and_a_stripped_file_has_none(pair):
    with pytest.raises(InputError, match="Choose it as the draft"):
        inspect_model(pair("mtp").head)
    assert read_builtin(edited(pair("built-in").main, without="blk.3."), "main") is None


def test_the_library_offers_the_built_in_head_first_also_from_its_cache():
    main = write_pair(paths.models_folder(), "built-in").main
    for name in ("dflash2", "assistant"):
        write_pair(paths.models_folder(), name).main.unlink()
    write_tiny(paths.models_folder() / "small.gguf")
    entries = scan_library()
    assert entries == scan_library()
    ranked = rank_drafts(next(each.info for each in entries if each.path == main), entries)
    kinds = [(each.entry.info.head and each.entry.info.head.kind, each.pairing.compatible) for each in ranked]
    assert kinds == [("mtp", True), ("dflash2", True), (None, True), ("assistant", False)]


@pytest.mark.parametrize("name", PAIRS)
def test_the_weights_and_caches_are_those_in_llama_cpps_log(pair, name):
    settings = LoadSettings(
        ModelSettings(pair(name).main), ModelSettings(pair(name).head), 4096, kernels="stock"
    )
    question = ask(settings, [HOST])
    plan, head = make_plan(question), question.draft.head
    with (
        opened(pair(name).main, 4096, snapshots=plan.settings.snapshots or 4, mtp=head.built_in) as main,
        closing(HeadContext(head, plan.settings.draft, main, 1, local_backends())) as own,
    ):
        real, planned = (*main.placements, *own.placements), (plan.main[HOST_ID], plan.draft[HOST_ID])
    for part in ("weights", "cache"):
        logged = sum(getattr(each, f"{part}_mib") for each in real)
        assert sum(getattr(each, part) for each in planned) / MIB == pytest.approx(logged, rel=0.01)
    assert planned[1].cache / MIB == pytest.approx(sum(each.cache_mib for each in own.placements), rel=0.01)
    assert planned[1].compute / MIB > float(re.findall(r"compute buffer size = +([\d.]+)", own.log)[-1])


def test_a_borrowing_head_follows_the_main_model_and_snapshots_give_way(pair):
    cards = [Device(f"card{each}", "Card", "gpu", 8 * GIB, 8 * GIB) for each in "12"]
    main = ModelSettings(pair("dflash-hybrid").main, devices=("card2", "card1"), split=(1.0, 1.0))
    settings = LoadSettings(main, ModelSettings(pair("dflash-hybrid").head, gpu_layers=0), 4096)
    plan = make_plan(ask(settings, [*cards, HOST]))
    assert (plan.settings.draft.devices, plan.settings.draft.split) == (("card2", "card1"), (0, 3))
    assert (plan.draft.keys(), plan.settings.snapshots) == ({"card1", HOST_ID}, 7)
    assert make_plan(ask(plan.settings, [*cards, HOST])).settings == plan.settings

    tight = [replace(each, free_bytes=plan.need(each) - 1) for each in cards]
    assert make_plan(ask(settings, [*tight, HOST])).settings.snapshots is None


def test_a_built_in_head_is_left_out_where_it_does_not_fit(pair):
    settings = LoadSettings(ModelSettings(pair("built-in").main), context=4096)
    assert ask(settings, [HOST]).draft.head.built_in
    alone = ask(replace(settings, builtin_draft=False), [HOST])
    assert alone.draft is None
    assert ask(settings, [replace(HOST, free_bytes=make_plan(alone).need(HOST))]).draft is None
