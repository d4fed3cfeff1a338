import logging
import random
import shutil
import socket
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from outrider import paths
from outrider.errors import CancelledError, InputError, OutriderError
from outrider.models.hub import download as download_module
from outrider.models.hub.download import download, writing_in
from outrider.models.hub.repository import list_models
from outrider.models.progress import silent
from tests.support.hub import TOKEN, point_client_at

REPOSITORY = "maker/big-GGUF"
SHARDS = {f"Q8/big-Q8-0000{n}-of-00002.gguf": random.Random(n).randbytes(300_000) for n in (1, 2)}
FIRST, SECOND = SHARDS


@pytest.fixture
def model(hub, monkeypatch):
    monkeypatch.setattr(download_module, "_REPORT_SECONDS", 0)
    hub.repositories[REPOSITORY] = dict(SHARDS)
    return listed()


def listed(link=REPOSITORY):
    return list_models(link, lambda: None)[0]


def fetch(model, report=silent):
    download(model.files, model.folder, model.name, report)


def on_disk(model):
    files = (path for path in model.folder.rglob("*.gguf*"))
    return {path.relative_to(model.folder).as_posix(): path.read_bytes() for path in files}


def test_all_shards_arrive_with_progress_and_are_not_fetched_twice(hub, model):
    fractions = []
    fetch(model, lambda _, fraction: fractions.append(fraction))
    assert on_disk(model) == SHARDS
    assert model.is_downloaded
    assert fractions == sorted(fractions)
    assert fractions[0] == 0 and fractions[-1] > 0.5
    fetch(model)
    assert hub.ranges == [(FIRST, 0), (SECOND, 0)]


def test_dropped_connections_are_resumed_as_long_as_bytes_arrive(hub, model):
    hub.drops = [50_000] * 5
    fetch(model)
    assert on_disk(model) == SHARDS
    assert [start for name, start in hub.ranges if name == FIRST] == list(range(0, 300_000, 50_000))


def test_a_server_that_ignores_ranges_still_gives_the_right_file(hub, model):
    hub.ignores_ranges, hub.drops = True, [100_000, 40_000, 200_000]
    fetch(model)
    assert on_disk(model) == SHARDS


def test_a_connection_that_stays_down_keeps_what_has_arrived(hub, model):
    hub.drops = [100_000, 0, 0, 0]
    with pytest.raises(OutriderError, match="cannot be reached"):
        fetch(model)
    fetch(model)
    assert hub.ranges[-2:] == [(FIRST, 100_000), (SECOND, 0)]
    assert on_disk(model) == SHARDS


def test_cancel_works_on_a_stalled_connection_and_the_next_try_resumes(hub, model):
    def cancel_at_the_stall(label, fraction):
        if fraction >= 0.25:
            raise CancelledError

    hub.stalls_after = 150_000
    with pytest.raises(CancelledError):
        fetch(model, cancel_at_the_stall)
    assert not list(model.folder.rglob("*.gguf"))
    hub.stalls_after = None
    fetch(model)
    assert hub.ranges == [(FIRST, 0), (FIRST, 150_000), (SECOND, 0)]
    assert on_disk(model) == SHARDS


def test_damage_is_caught_and_discarded(hub, model):
    hub.corrupts = True
    with pytest.raises(OutriderError, match="SHA-256"):
        fetch(model)
    assert on_disk(model) == {}


def test_a_damaged_copy_on_disk_is_fetched_again(hub, model):
    fetch(model)
    model.path.write_bytes(bytes(300_000))
    fetch(model)
    assert on_disk(model) == SHARDS


def test_a_full_disk_is_refused_first(hub, model, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    with pytest.raises(OutriderError, match="disk space"):
        fetch(model)
    assert not hub.ranges


def test_two_downloads_do_not_share_a_folder(model):
    with writing_in(model.folder), pytest.raises(OutriderError, match="Another download"):
        fetch(model)


def test_a_gated_model_takes_a_token_which_goes_nowhere_else(hub, model, monkeypatch, caplog):
    hub.gated.add(REPOSITORY)
    with pytest.raises(InputError, match=r"is gated.*hf auth login"):
        fetch(model)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with caplog.at_level(logging.DEBUG):
        fetch(model)
    assert on_disk(model) == SHARDS
    assert hub.file_server_tokens == [None, None]
    assert TOKEN not in caplog.text
    assert not any(TOKEN.encode() in path.read_bytes() for path in paths.home().rglob("*") if path.is_file())


def test_missing_and_offline_each_have_their_own_message(hub, model, monkeypatch):
    with pytest.raises(InputError, match="no repository maker/other"):
        listed("maker/other")
    with pytest.raises(InputError, match="no such branch"):
        listed(f"{REPOSITORY}/tree/gone")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        point_client_at(monkeypatch, f"http://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(OutriderError, match="offline"):
            listed()
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(OutriderError, match="HF_HUB_OFFLINE"):
            listed()


def test_a_busy_hub_is_tried_again_unless_it_asks_for_too_long_a_wait(hub, model):
    for refusal in ((429, {"Retry-After": 3600}), (429, {"RateLimit": '"resolvers";r=0;t=3600'}), (400, {})):
        hub.refusals = [refusal]
        with pytest.raises(OutriderError, match=f"HTTP {refusal[0]}"):
            fetch(model)
    hub.refusals = [(429, {"Retry-After": 0}), (408, {})]
    fetch(model)
    assert on_disk(model) == SHARDS
