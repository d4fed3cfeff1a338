import shutil
from argparse import ArgumentParser
from types import SimpleNamespace

import pytest

from outrider import paths
from outrider.cli import options
from outrider.errors import CancelledError, OutriderError
from outrider.models import starter
from outrider.models.gguf.info import inspect_model
from outrider.service.starter import download_bytes, ensure_starter
from outrider.units import GIB


def stored_files():
    return sorted(path.name for path in paths.home().rglob("*") if path.is_file() and path.name != ".lock")


def test_the_pair_is_made_once_and_only_it_is_kept(starter_hub):
    labels = []
    pair = ensure_starter("F16", lambda label, _: labels.append(label.split()[0]))

    assert [inspect_model(path).quantisation for path in pair] == ["F16", "Q4_0"]
    assert {"Converting", "Quantising"} < set(labels)
    assert stored_files() == sorted(path.name for path in pair)
    starter_hub.repositories.clear()
    assert ensure_starter() == pair
    assert download_bytes("Q4_K_M") == 0
    assert inspect_model(ensure_starter("Q4_K_M").main).quantisation == "Q4_K_M"
    assert pair.main.exists()


def test_a_main_model_of_ones_own_needs_only_the_draft(starter_hub):
    options.add_model_options(parser := ArgumentParser())
    settings = options.load_settings(parser.parse_args(["--starter", "--main", "mine.gguf"]))
    assert stored_files() == [settings.draft.path.name]


def test_a_cancelled_run_leaves_no_model_and_is_taken_up_without_downloading_again(starter_hub):
    def cancel_while_quantising(label, fraction):
        if label.startswith("Quantising"):
            raise CancelledError

    assert download_bytes("F16") == starter.MAIN.download_bytes + starter.DRAFT.download_bytes
    with pytest.raises(CancelledError):
        ensure_starter("Q4_K_M", cancel_while_quantising)
    assert not list(paths.home().rglob("*.gguf*"))
    assert download_bytes("F16") == starter.MAIN.download_bytes

    del starter_hub.repositories[starter.DRAFT.repository]
    starter.DRAFT.path("Q4_0").with_suffix(".gguf.0123abcd.part").write_bytes(b"left by a killed run")
    pair = ensure_starter("Q4_K_M")
    assert stored_files() == sorted(path.name for path in pair)
    assert starter.default_format() == "Q4_K_M"


def test_a_full_disk_is_refused_before_any_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * GIB))
    with pytest.raises(OutriderError, match=r"needs 7\.1 GiB of disk space .* 5\.0 GiB is free"):
        ensure_starter("F16")
    assert not hub.ranges


def test_the_default_is_the_faster_format_unless_the_other_is_there_alone():
    assert starter.default_format() == "Q4_K_M"
    paths.models_folder().mkdir(parents=True)
    starter.MAIN.path("F16").touch()
    assert starter.default_format() == "F16"
    starter.MAIN.path("Q4_K_M").touch()
    assert starter.default_format() == "Q4_K_M"
