"""The real offload path, on devices that 'outrider share' lends over loopback."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from outrider.cli.main import main
from outrider.cli.share import exposure_warning
from outrider.engine.client import Engine
from outrider.engine.requests import DescribeBuild, Generate, Load
from outrider.errors import RemoteError
from outrider.fit.estimate.fallback import plan_to_load
from outrider.fit.estimate.prepare import ask
from outrider.prompting.message import Message, Prompt
from outrider.records import Round
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.units import MIB
from tests.support import engine_jobs
from tests.support.call import Call
from tests.support.lenders import free_address, lenders, serving_process
from tests.support.tiny import write_tiny

REQUEST = Generate(Prompt((Message("user", "hi"),)), Sampling(seed=4), 3, 100)


@pytest.fixture(scope="module")
def remotes():
    with lenders(2) as addresses:
        yield addresses


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Wide enough for llama.cpp's log, which has two decimals of a MiB, to be good to 1%."""
    folder = tmp_path_factory.mktemp("wide")
    main, draft = (write_tiny(folder / f"{noise}.gguf", noise=noise, width=512) for noise in (0.0, 0.1))
    return LoadSettings(ModelSettings(main), ModelSettings(draft, gpu_layers=0), 2048, 1)


@pytest.fixture(scope="module")
def local_tokens(local, tmp_path_factory):
    with Engine() as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTRIDER_HOME", str(tmp_path_factory.mktemp("home")))
        engine.call(Load(replace(local, main=replace(local.main, gpu_layers=0))))
        return engine.call(REQUEST).tokens


@pytest.mark.parametrize("case", ["full", "partial", "split", "draft apart"])
def test_offloaded_layers_give_the_local_tokens_and_the_estimated_memory(
    engine, remotes, local, local_tokens, case
):
    one, two = remotes
    on_one = replace(local.main, devices=(f"{one}/0",))
    settings, layers = {
        "full": (replace(local, main=on_one, remotes=(one,)), [{one: 3}, {"CPU": 3}]),
        "partial": (
            replace(local, main=replace(on_one, gpu_layers=2), remotes=(one,)),
            [{one: 2, "CPU": 1}, {"CPU": 3}],
        ),
        "split": (
            replace(
                local, main=replace(on_one, devices=(f"{one}/0", f"{two}/0"), split=(1, 2)), remotes=remotes
            ),
            [{one: 1, two: 2}, {"CPU": 3}],
        ),
        "draft apart": (
            replace(
                local,
                main=on_one,
                draft=ModelSettings(local.draft.path, devices=(f"{two}/0",)),
                remotes=remotes,
            ),
            [{one: 3}, {two: 3}],
        ),
    }[case]
    loaded = engine.call(Load(settings))
    answer = engine.call(REQUEST)
    held = [
        {each.device_name: each.layers for each in model if each.layers}
        for model in (loaded.main, loaded.draft)
    ]
    assert held == layers
    assert answer.tokens == local_tokens and answer.accepted
    assert set(answer.devices) == {*layers[0], *layers[1]}

    plan = plan_to_load(ask(loaded.settings, engine.call(DescribeBuild(settings.remotes)).devices))
    for measured, estimated in ((loaded.main, plan.main), (loaded.draft, plan.draft)):
        for each in (each for each in measured if each.layers and each.device_name != "CPU"):
            assert estimated[each.device_id].weights / MIB == pytest.approx(each.weights_mib, rel=0.01)
            assert estimated[each.device_id].cache / MIB == pytest.approx(each.cache_mib, rel=0.01)


def test_by_default_the_main_model_goes_to_the_remote_and_the_draft_stays(
    capsys, remotes, tiny_main, tiny_draft
):
    words = ["run", "-m", str(tiny_main), "-md", str(tiny_draft), "--threads", "1", "--max-tokens", "5"]
    assert main([*words, "--remote", remotes[0], "hi"]) == 0
    assert f"5 tokens on {remotes[0]}, " in capsys.readouterr().err


def test_nothing_listening_names_the_address(engine, remotes, tiny_settings):
    address = free_address()
    with pytest.raises(RemoteError, match=f"{address} is unreachable or busy"):
        engine.call(Load(replace(tiny_settings, remotes=(address,))))


def test_a_remote_that_serves_someone_else_meets_the_deadline(engine, remotes, tiny_settings):
    with Engine() as first:
        first.call(Load(replace(tiny_settings, remotes=remotes[:1])))
        engine.call(Call(engine_jobs.shorten_deadlines))
        with pytest.raises(RemoteError, match=f"{remotes[0]} is unreachable or busy"):
            engine.call(DescribeBuild(remotes[:1]))
        assert engine.pid is None


@pytest.mark.parametrize(("fault", "said"), [("kill", "was lost"), ("suspend", "stopped answering")])
def test_a_remote_that_dies_or_stalls_in_an_answer_gets_the_blame(engine, tiny_settings, fault, said):
    with lenders(1) as (address,), ExitStack() as stack:
        server = serving_process(address)
        if fault == "suspend":
            stack.callback(server.kill)  # while suspended it cannot notice that its parent has gone
        engine.call(Load(replace(tiny_settings, remotes=(address,))))
        engine.call(Call(engine_jobs.shorten_deadlines))
        rounds = []

        def break_the_remote(event):
            if isinstance(event, Round):
                rounds.append(event)
                if len(rounds) == 1:
                    getattr(server, fault)()

        with pytest.raises(RemoteError, match=f"{address} {said}.*not at fault"):
            engine.call(replace(REQUEST, max_tokens=None), break_the_remote)
    assert engine.loaded is None and engine.pid is None


def test_share_refuses_a_port_in_use(capsys, remotes):
    assert main(["share", "--port", remotes[0].split(":")[1]]) == 2
    assert "Cannot listen on 127.0.0.1" in capsys.readouterr().err


def test_share_warns_of_whom_it_lets_in():
    assert "Any account of this machine" in exposure_warning("127.0.0.1")
    assert "Anyone who can reach" in exposure_warning("0.0.0.0")


@pytest.mark.parametrize("layers", [1, None])
def test_experts_on_our_kernels_beside_a_device_give_the_local_tokens(engine, remotes, tmp_path, layers):
    path = write_tiny(tmp_path / "mixture.gguf", "qwen3moe", width=256)
    request = replace(REQUEST, speculation="copy", max_tokens=40)
    engine.call(Load(LoadSettings(ModelSettings(path, 0), None, 512, 1, kernels="stock")))
    expected = engine.call(request).tokens
    split = ModelSettings(
        path, -1, devices=(f"{remotes[0]}/0",), experts_on_cpu=True, cpu_expert_layers=layers
    )
    loaded = engine.call(Load(LoadSettings(split, None, 512, 2, remotes[:1], "own")))
    assert [each.weights_mib > 6 for each in loaded.main] == [layers == 1, True]  # a block's are 12 MiB
    assert not loaded.same_bits
    assert engine.call(request).tokens == expected
