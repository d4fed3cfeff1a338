"""Heads through the engine and the commands, on the default CPU kernels."""

import json
import os
import urllib.request
from dataclasses import replace
from pathlib import Path

import pytest

from outrider import paths
from outrider.cli.main import main as command
from outrider.engine.requests import Generate, Load, SwapDraft
from outrider.errors import InputError
from outrider.measure.bench.llama_server import SETTINGS, running_server
from outrider.measure.server_command import server_words
from outrider.prompting.message import Message, Prompt
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support.heads import PAIRS, write_pair
from tests.support.lenders import lenders
from tests.support.tiny import WORDS, write_tiny

GREEDY = Sampling(temperature=0)
HELLO = Prompt((Message("user", "ba be bi"),))


def settings_of(pair, **others):
    return LoadSettings(ModelSettings(pair.main), ModelSettings(pair.head), 512, 1, **others)


@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_heads_swap_in_and_out_and_leave_the_text_alone(engine, pair, kernels):
    built_in, request = pair("built-in", ring=True), Generate(HELLO, GREEDY, 7, 60)
    loaded = engine.call(
        Load(replace(settings_of(built_in), draft=None, builtin_draft=False, kernels=kernels))
    )
    assert loaded.settings.draft is None
    for_blocks = 7 if loaded.kernels == "stock" else None  # ours keep a journal instead
    plain = engine.call(replace(request, speculation="off")).tokens
    for head, snapshots in (
        (built_in, None),
        (pair("dflash-hybrid", True), for_blocks),
        (pair("mtp", True), None),
    ):
        loaded = engine.call(SwapDraft(ModelSettings(head.head)))
        assert (loaded.settings.draft.path, loaded.settings.snapshots) == (head.head, snapshots)
        answer = engine.call(request)
        assert answer.tokens == plain
        assert answer.accepted >= 40
    with pytest.raises(InputError, match="needs a 'gemma4' model"):
        engine.call(SwapDraft(ModelSettings(pair("assistant").head)))
    assert engine.call(replace(request, speculation="auto")).tokens == plain


@pytest.mark.parametrize("name", ["layered", "assistant", "eagle3", "dspark", "dflash2"])
def test_each_graph_runs_on_the_default_kernels(engine, pair, name):
    engine.call(Load(settings_of(pair(name, ring=True))))
    fixed, plain = (engine.call(Generate(HELLO, GREEDY, each, 90)) for each in (3, "off"))
    assert fixed.tokens == plain.tokens
    assert all(each.kept == len(each.guesses) == 3 for each in fixed.rounds[9:-1])


@pytest.fixture(scope="module")
def remotes():
    with lenders(2) as addresses:
        yield addresses


@pytest.mark.parametrize("name", ["built-in", "assistant", "dflash"])
def test_a_head_follows_a_main_model_that_is_split_over_devices(engine, pair, remotes, name):
    settings = settings_of(pair(name, ring=True), remotes=remotes)
    main = replace(settings.main, devices=tuple(f"{each}/0" for each in remotes), split=(1, 1))
    loaded = engine.call(Load(replace(settings, main=main)))
    assert max(loaded.draft, key=lambda each: each.weights_mib).device_id == main.devices[-1]
    rounds = engine.call(Generate(HELLO, GREEDY, 3, 50)).rounds
    assert [each.kept for each in rounds[9:13]] == [3] * 4


def test_a_head_guesses_on_in_a_chat_whose_cache_was_restored(engine, pair):
    engine.call(Load(settings_of(pair("built-in", ring=True))))
    chats = [Prompt((Message("user", word * 40),)) for word in ("ba ", "be ")]
    first, _, again = (engine.call(Generate(each, GREEDY, 3, 20)) for each in (*chats, chats[0]))
    assert again.cached_tokens > 100
    assert (again.tokens, again.accepted) == (first.tokens, again.drafted)


def test_run_uses_a_built_in_head_unasked(pair, capsys):
    def run(*words):
        model = ["--main", str(pair("built-in", ring=True).main), "--threads", "1", "--ctx", "512"]
        status = command(["run", "hi", "--json", "--temperature", "0", "--max-tokens", "9", *model, *words])
        return status, capsys.readouterr()

    assert json.loads(run("--speculate", "3")[1].out)["guesses"]["draft"] == {"drafted": 6, "accepted": 6}
    status, said = run("--speculate", "3", "--no-builtin-draft")
    assert (status, "needs a draft" in said.err) == (2, True)
    status, said = run("--draft", str(pair("dflash-hybrid").head), "--speculate", "1", "--max-tokens", "20")
    assert (status, "probably made for another model" in said.err) == (0, True)
    other = write_tiny(paths.home() / "narrow.gguf")
    status, said = run("--main", str(other), "--draft", str(pair("eagle3").head))
    assert (status, "made for a model 128 wide" in said.err) == (2, True)


def test_tuning_ranks_heads_a_draft_and_copies_together(capsys):
    folder = paths.models_folder()
    main = write_pair(folder, "built-in", ring=True).main
    write_pair(folder, "dflash-hybrid", ring=True).main.unlink()
    write_pair(folder, "assistant").main.unlink()
    write_tiny(folder / "small.gguf")
    words = [
        "--main",
        str(main),
        "--threads",
        "1",
        "--ctx",
        "512",
        "--max-tokens",
        "24",
        "--temperature",
        "0",
    ]
    assert command(["tune", "hi", *words]) == 0
    table = capsys.readouterr().out
    for name in ("Built-in (MTP)", "(DFlash head)", "small", "opy guesses"):
        assert name in table
    assert "assistant" not in table


SPEC_TYPES = {"built": "mtp", "layered": "mtp", "assistant": "mtp"}


@pytest.mark.parametrize("name", PAIRS)
def test_the_command_names_the_kind(pair, name):
    words, kind = server_words(settings_of(pair(name)), 3, None, {}), name.partition("-")[0]
    assert words[words.index("--spec-type") + 1] == f"draft-{SPEC_TYPES.get(kind, kind)}"
    assert ("--spec-draft-model" in words) == (pair(name).head != pair(name).main)


@pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="LLAMA_SERVER is not set")
@pytest.mark.parametrize("name", PAIRS)
def test_the_tokens_and_the_guesses_kept_are_llama_servers(engine, tmp_path, monkeypatch, name):
    """A blurred ring head is often right and often wrong, so the counts depend on all of its state."""
    settings = settings_of(write_pair(tmp_path, name, ring=True, blur=True), kernels="stock")
    settings, text = engine.call(Load(settings)).settings, "".join(WORDS[:20])
    rounds = engine.call(Generate(Prompt((), raw=text), GREEDY, 3, 150)).rounds[:-3]
    tokens = [token for each in rounds for token in each.tokens]
    monkeypatch.setitem(
        SETTINGS, "head", "--spec-type draft-simple --spec-draft-n-max 3 --spec-draft-p-min 0"
    )
    with running_server(Path(os.environ["LLAMA_SERVER"]), "head", settings, {}) as server:
        body = {"prompt": text, "n_predict": len(tokens) + 1, "temperature": 0, "return_tokens": True}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{server.port}/completion", json.dumps(body).encode()) as response:
            reply = json.load(response)
    assert reply["tokens"][:-1] == tokens
    kept = sum(each.kept for each in rounds)
    assert 0 < kept < 3 * (len(rounds) - 1)
    assert reply["timings"]["draft_n_accepted"] == kept
