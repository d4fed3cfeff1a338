import shutil

import pytest

from outrider.runtime.kernels import build, choice, plugin
from outrider.runtime.library import llama
from outrider.units import GIB

pytestmark = pytest.mark.skipif(not plugin.usable_variants(), reason="this processor lacks AVX2")


@pytest.fixture(autouse=True)
def as_found():
    installed = plugin.installed()
    yield
    installed.enabled.value = False


@pytest.mark.parametrize(("lead", "expected"), [(0.6, "own"), (1.1, "own"), (1.8, "stock")])
def test_auto_goes_by_one_remembered_measurement(monkeypatch, lead, expected):
    leads = [lead]
    monkeypatch.setattr(choice, "stock_lead", lambda *_: leads.pop())
    for _ in range(2):
        chosen = choice.use("auto", 1, GIB)
        assert (chosen.kernels, plugin.installed().enabled.value) == (expected, expected == "own")
    assert ("1.80×" in chosen.note) == (expected == "stock")
    assert [choice.use(wish, 1, GIB) for wish in ("own", "stock")] == [
        *map(choice.KernelChoice, ("own", "stock"))
    ]


def test_the_measurement_runs_both_kinds_and_divides_our_time_by_theirs(monkeypatch):
    run, now = choice.Graph.run, [0.0]

    def timed_run(graph, product):
        run(graph, product)
        now[0] += 3 if graph.is_own else 2

    def enter(graph):
        graph.is_own = plugin.installed().enabled.value
        return graph

    monkeypatch.setattr(choice, "_ROWS", 64)
    monkeypatch.setattr(choice.Graph, "run", timed_run)
    monkeypatch.setattr(choice.Graph, "__enter__", enter)
    monkeypatch.setattr(choice, "clock", lambda: now[0])
    assert choice.stock_lead(plugin.installed(), 1) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("missing", "not compiled"),
        ("damaged", "would not load"),
        ("version", "not 9.9"),
        ("processor", "AVX2"),
    ],
)
def test_a_library_that_cannot_run_is_a_note(monkeypatch, tmp_path, trouble, cause):
    path = tmp_path / "kernels.so"
    if trouble == "damaged":
        path.write_bytes(b"not a library")
    elif trouble != "missing":
        shutil.copy(build.library_path("avx2"), path)
    monkeypatch.setattr(build, "library_path", lambda _: path)
    monkeypatch.setattr(plugin, "installed", plugin.installed.__wrapped__)
    if trouble == "version":
        monkeypatch.setattr(llama, "__version__", "9.9")
    if trouble == "processor":
        monkeypatch.setattr(plugin, "__cpu_features__", {"AVX2": True, "FMA3": False})
    chosen = choice.use("own", 1, GIB)
    assert chosen.kernels == "stock"
    assert cause in chosen.note
    assert choice.inexact_nodes() is None


@pytest.mark.parametrize(("lead", "expected", "figure"), [(0.5, "own", "2.00×"), (1.8, "stock", "1.80×")])
def test_the_forecast_times_nothing_and_follows_the_measurement(monkeypatch, lead, expected, figure):
    leads = [lead]
    monkeypatch.setattr(choice, "stock_lead", lambda *_: leads.pop())
    assert "will time them" in choice.foresee(1).note
    assert not plugin.installed().enabled.value
    choice.use("auto", 1, GIB)
    assert choice.foresee(1).kernels == expected
    assert figure in choice.foresee(1).note
