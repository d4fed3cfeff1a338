"""The engine's process, through its client."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from outrider import paths
from outrider.engine.client import Engine
from outrider.engine.requests import CountPrompt, DescribeBuild, Generate, Load, ReadAhead, SwapDraft
from outrider.errors import CancelledError, EngineCrashedError, InputError, OutriderError, PromptTooLongError
from outrider.prompting.message import Message, Prompt
from outrider.records import Progress, PromptFacts, Round
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support import engine_jobs
from tests.support.call import Call
from tests.support.tiny import write_scripted, write_tiny

GREEDY = Sampling(temperature=0)


def say(*texts):
    return Prompt(
        tuple(Message("assistant" if index % 2 else "user", text) for index, text in enumerate(texts))
    )


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def loaded(tiny_settings, tmp_path_factory):
    with Engine() as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTRIDER_HOME", str(tmp_path_factory.mktemp("home")))
        engine.call(Load(tiny_settings))
        yield engine


def test_events_add_up_to_the_answer(loaded):
    events = []
    answer = loaded.call(Generate(say("hi"), speculation=3, max_tokens=50), events.append)
    assert isinstance(events[0], PromptFacts)
    assert tuple(event for event in events if isinstance(event, Round)) == answer.rounds
    assert (len(answer.tokens), answer.stop, answer.devices) == (50, "length", ("CPU",))
    assert answer.accepted + len(answer.rounds) == 50
    assert all(len(each.origins) == len(each.pieces) == len(each.tokens) for each in answer.rounds)


def test_guesses_are_copied_from_an_earlier_version_and_counted_apart(engine, tmp_path):
    engine.call(
        Load(LoadSettings(ModelSettings(write_scripted(tmp_path / "abc.gguf", range(65, 91))), threads=1))
    )
    request = Generate(say("hi"), GREEDY, "copy")
    first = engine.call(request)
    again = engine.call(replace(request, extra_texts=("unrelated", first.text)))
    assert again.tokens == first.tokens
    assert first.accepted == 0 < again.accepted
    assert again.to_json()["guesses"] == {
        "draft": {"drafted": 0, "accepted": 0},
        "copy": {"drafted": again.drafted, "accepted": again.accepted},
    }


def test_the_models_read_only_what_was_typed_since_they_last_read_ahead(loaded):
    loaded.call(Call(engine_jobs.make_the_draft_look_cheap))
    assert min(loaded.call(ReadAhead(say("zu " * 200)))) > 190
    assert all(10 <= count < 50 for count in loaded.call(ReadAhead(say("zu " * 210))))
    answer = loaded.call(Generate(say("zu " * 210), max_tokens=1))
    assert answer.prompt.tokens - answer.cached_tokens < 25


def test_a_fresh_seed_is_reported_and_repeats_the_answer(loaded):
    first, second = (loaded.call(Generate(say("hi"), speculation="off", max_tokens=40)) for _ in range(2))
    assert first.sampling.seed != second.sampling.seed
    assert loaded.call(Generate(say("hi"), second.sampling, "off", 40)).tokens == second.tokens


def test_the_next_turn_reads_only_what_is_new(loaded):
    def reads(prompt, isolated):
        events = []
        loaded.call(Generate(prompt, GREEDY, "off", 1, isolated), events.append)
        return sum(isinstance(event, Progress) for event in events)

    assert reads(say("x" * 700), isolated=True) >= 2
    assert reads(say("x" * 700, "ok", "more"), isolated=False) == 1
    assert reads(say("x" * 700, "ok", "more"), isolated=True) >= 2


@pytest.mark.parametrize("speculation", ["off", 8, "auto"])
@pytest.mark.parametrize("room", [1, 2, 6])
def test_an_answer_ends_when_the_context_is_full(loaded, speculation, room):
    overhead = loaded.call(CountPrompt(say("x"))).tokens - 1
    answer = loaded.call(Generate(say("x" * (1024 - room - overhead)), GREEDY, speculation))
    assert (len(answer.tokens), answer.stop) == (room, "context")


def test_a_prompt_that_fills_the_context_is_refused_and_the_engine_lives(loaded):
    overhead = loaded.call(CountPrompt(say("x"))).tokens - 1
    with pytest.raises(PromptTooLongError, match="1,024 tokens"):
        loaded.call(Generate(say("x" * (1024 - overhead))))
    assert len(loaded.call(Generate(say("hi"), max_tokens=3)).tokens) == 3


def test_the_draft_can_be_switched_on_late_in_a_chat_longer_than_a_batch(loaded):
    loaded.call(Generate(say("y" * 800), GREEDY, "off", 5, isolated=True))
    assert loaded.call(Generate(say("y" * 800, "ok", "on"), GREEDY, 4, 30)).drafted > 0


@pytest.mark.parametrize("moment", [Progress, Round])
def test_stop_ends_an_answer_or_a_prompt_read_and_keeps_the_models(engine, smollm2_q4_0, moment):
    engine.call(Load(LoadSettings(ModelSettings(smollm2_q4_0), context=8192, threads=1)))
    pid, text = engine.pid, "one two three " * (2000 if moment is Progress else 1)
    request = Generate(say(f"Write a very long story. {text}"), GREEDY)
    answer = engine.call(request, lambda event: isinstance(event, moment) and engine.cancel())
    assert answer.stop == "stopped"
    assert bool(answer.rounds) == (moment is Round)
    assert "Paris" in engine.call(Generate(say("What is the capital of France?"), GREEDY, max_tokens=12)).text
    assert engine.pid == pid


def test_characters_split_over_tokens_and_rounds_arrive_whole(engine, tmp_path):
    main = write_scripted(tmp_path / "Željko 田中" / "main.gguf", ["a", 0xF0, 0x9F, 0x98, 0x80, " ba"])
    draft = write_scripted(tmp_path / "draft.gguf", ["a", 0xF0, 0x9F, 0x41])
    engine.call(Load(LoadSettings(ModelSettings(main), ModelSettings(draft), 256, 1)))
    answer = engine.call(Generate(say("hi"), GREEDY, 5))
    assert (answer.text, answer.stop, answer.accepted < answer.drafted) == ("a😀 ba", "end", True)
    assert engine.call(Generate(say("hi"), GREEDY, 5, max_tokens=3)).text == "a"


def test_the_draft_gets_a_stand_in_for_an_id_that_it_lacks(engine, tmp_path, tiny_draft):
    padding = [f"pad{index}" for index in range(128)]
    main = write_scripted(tmp_path / "main.gguf", [" ba", "pad5", " bo", " bu"], extra_words=padding)
    engine.call(Load(LoadSettings(ModelSettings(main), ModelSettings(tiny_draft), 256, 1)))
    assert engine.call(Generate(say("hi"), GREEDY, 2)).text == " bapad5 bo bu"


def test_any_shard_of_a_split_model_loads_the_whole(engine, loaded, tmp_path):
    write_tiny(tmp_path / "parts" / "split.gguf", shard_tensors=8)
    shards = sorted(path.rename(path.with_suffix(".GGUF")) for path in list((tmp_path / "parts").iterdir()))
    assert len(shards) == 3
    engine.call(Load(LoadSettings(ModelSettings(shards[1]), context=256, threads=1)))
    request = Generate(say("hi"), GREEDY, "off", 20, isolated=True)
    assert engine.call(request).tokens == loaded.call(request).tokens


def test_swapping_the_draft_keeps_the_main_model(engine, tiny_settings, tmp_path):
    engine.call(Load(replace(tiny_settings, draft=None)))
    pid = engine.pid
    with pytest.raises(InputError, match="needs a draft"):
        engine.call(Generate(say("hi"), speculation=2))
    assert engine.call(SwapDraft(tiny_settings.draft)).draft[0].layers == 3
    assert engine.call(Generate(say("hi"), speculation=2, max_tokens=9)).drafted
    with pytest.raises(InputError, match=r"missing.gguf"):
        engine.call(SwapDraft(ModelSettings(tmp_path / "missing.gguf")))
    assert (engine.loaded.settings.draft, engine.loaded.draft, engine.pid) == (None, (), pid)


def test_costs_are_remembered_and_a_damaged_record_is_measured_again(engine, tiny_settings):
    def load():
        engine.call(Load(replace(tiny_settings, draft=None)))
        (record,) = (paths.cache_folder() / "costs").iterdir()
        return record, record.read_bytes()

    record, first = load()
    marked = json.loads(first)
    marked["seconds"]["4096"] = 7.0  # a long read, which a load does not time
    record.write_text(json.dumps(marked))
    assert "4096" in json.loads(load()[1])["seconds"]
    record.write_bytes(b"\0" * 100)
    assert {"1", "4096"} & json.loads(load()[1])["seconds"].keys() == {"1"}


def test_a_failed_or_cancelled_load_leaves_no_process(engine, tiny_settings, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(tiny_settings.draft.path.read_bytes()[:-100])
    pids = []
    with pytest.raises(InputError, match=r"cut.gguf"):
        settings = replace(tiny_settings, draft=ModelSettings(tmp_path / "cut.gguf"))
        engine.call(Load(settings), lambda _: pids.append(engine.pid))
    with pytest.raises(CancelledError):
        engine.call(Load(tiny_settings), lambda _: (pids.append(engine.pid), engine.cancel()))
    assert len(set(pids)) == 2 and all(map(is_gone, pids))
    assert engine.loaded is None


def test_an_abort_in_llama_cpp_is_explained(engine, tiny_settings):
    engine.call(Load(tiny_settings))
    with pytest.raises(EngineCrashedError, match=r"(?s)(SIGABRT|It aborted).*GGML_ASSERT"):
        engine.call(Call(engine_jobs.overfill_the_batch))
    assert engine.loaded is None


def test_a_killed_engine_is_reported_even_before_it_has_started_and_a_reload_works(engine, tiny_settings):
    cause = "status 15" if sys.platform == "win32" else "killed"
    with pytest.raises(EngineCrashedError, match=cause):
        engine.call(Load(tiny_settings), lambda _: psutil.Process(engine.pid).kill())
    engine.call(Load(tiny_settings))
    psutil.Process(engine.pid).kill()
    with pytest.raises(EngineCrashedError, match=cause):
        engine.call(Generate(say("hi")))


def test_a_library_that_will_not_import_is_a_message(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(tmp_path))
    with pytest.raises(OutriderError, match=r"llama.cpp could not be loaded"):
        engine.call(DescribeBuild())


def test_a_busy_engine_does_not_outlive_a_killed_parent_which_never_imports_llama_cpp():
    script = (
        "import sys, time\n"
        "from outrider.engine.client import Engine\n"
        "from tests.support.call import Call\n"
        "from tests.support.engine_jobs import stay_busy\n"
        "engine = Engine()\n"
        "engine.call(Call(stay_busy), lambda _: print(engine.pid, 'llama_cpp' in sys.modules, flush=True))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        pid, imported = parent.stdout.readline().split()
        parent.kill()
    assert imported == b"False"
    for _ in range(200):
        if is_gone(int(pid)):
            return
        time.sleep(0.05)
    pytest.fail("the engine is still running")
