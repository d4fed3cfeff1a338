from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest

from outrider.errors import InputError
from outrider.models.gguf.info import inspect_model
from outrider.models.hub.download import download
from outrider.models.hub.repository import find_model, inspect_remote, list_models
from outrider.models.hub.wanted import wanted_model
from outrider.models.lookup import look_up
from outrider.models.progress import silent

REPOSITORY = "maker/tiny-GGUF"


def idle():
    pass


def split_in_two(source, folder):
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(
        folder / "tiny.gguf", architecture, split_max_tensors=len(reader.tensors) // 2 + 1
    )
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types[:2])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, np.array(tensor.data))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {f"F32/{path.name}": path.read_bytes() for path in folder.glob("tiny-*.gguf")}


@pytest.mark.parametrize("lists_sizes", [True, False])
def test_shards_are_one_model_and_the_linked_one_is_marked(hub, lists_sizes):
    hub.lists_sizes = lists_sizes
    hub.repositories[REPOSITORY] = {
        "README.md": b"words",
        "Q8_0/m-Q8_0-00002-of-00002.gguf": bytes(20),
        "Q8_0/m-Q8_0-00001-of-00002.gguf": bytes(30),
        "m-Q4_K_M.gguf": bytes(25),
        "m-IQ4_K_M.gguf": bytes(24),
        "../outside.gguf": bytes(1),
    }

    def wanted(link):
        return [model.name for model in list_models(link, idle) if model.is_wanted]

    models = list_models(REPOSITORY, idle)
    assert [(model.name, model.size) for model in models] == [
        ("m-IQ4_K_M", 24),
        ("m-Q4_K_M", 25),
        ("m-Q8_0", 50),
    ]
    assert models[-1].path.name == "m-Q8_0-00001-of-00002.gguf"
    assert wanted(REPOSITORY) == []
    assert wanted(f"{REPOSITORY}:q4_k_m") == ["m-Q4_K_M"]
    assert wanted(f"{hub.address}/{REPOSITORY}/blob/main/Q8_0/m-Q8_0-00002-of-00002.gguf") == ["m-Q8_0"]


BESIDE = "mtp-m-Q8_0 m-mtp-Q8_0 MTP/m-Q8_0 Q8_0/mmproj-Q8_0 mmproj-m-Q8_0 dflash-m-Q8_0 m-eagle3-Q8_0 imatrix"


@pytest.mark.parametrize(
    ("names", "wanted", "expected"),
    [
        (f"m-Q8_0 {BESIDE}", "Q8_0", "m-Q8_0"),
        (f"m-Q8_0 {BESIDE}", "", "m-Q8_0"),
        (f"m-Q4_K_M {BESIDE}", "Q8_0", None),
        (f"m-Q8_0 {BESIDE}", "mtp-m-Q8_0.gguf", "mtp-m-Q8_0"),
        (f"m-Q8_0 {BESIDE}", "MTP", "MTP/m-Q8_0"),
        ("m-MTP-Q8_0 mtp-m-MTP-Q8_0", "Q8_0", "m-MTP-Q8_0"),
        ("m-Q4_K_M m-vision-Q8_0 mmproj/m-Q8_0", "Q8_0", None),
        ("m-Vision-Q8_0 m-Vision-encoder-Q8_0", "Q8_0", "m-Vision-Q8_0"),
        ("m-Q4_K_M m-UD-Q4_K_M m-IQ4_K_M", "q4km", "m-Q4_K_M"),
        ("m-Q4_K_M m-Q8_0", "latest", "m-Q4_K_M"),
        ("m-UD-Q4_K_XL m-Q4_K_M", "ud-q4_k_xl", "m-UD-Q4_K_XL"),
        ("m-UD-Q4_K_XL m-Q4_K_M", "Q4_K_XL", "m-UD-Q4_K_XL"),
        ("m.Q6_K-imat m.Q6_K_L", "Q6_K", "m.Q6_K-imat"),
        ("m-F16 m-BF16", "F16", "m-F16"),
    ],
)
def test_a_tag_names_the_whole_model_and_nothing_beside_it(names, wanted, expected):
    for step in (1, -1):  # whichever is the larger
        sizes = {Path(f"{name}.gguf"): 100 + step * index for index, name in enumerate(names.split())}
        assert wanted_model(wanted, sizes) == (expected and Path(f"{expected}.gguf"))


def test_a_hyphenated_tag_is_looked_up_on_the_hub(hub, tiny_main):
    files = {"m-UD-Q4_K_XL.gguf": tiny_main.read_bytes(), "mtp-m-UD-Q4_K_XL.gguf": bytes(9)}
    hub.repositories[REPOSITORY] = files
    assert look_up(f"{REPOSITORY}:UD-Q4_K_XL").name == "m-UD-Q4_K_XL"
    with pytest.raises(InputError, match="does not name one of"):
        find_model(f"{REPOSITORY}:Q8_0", idle)


def test_a_repository_with_no_gguf_says_what_to_look_for(hub):
    hub.repositories[REPOSITORY] = {"model.safetensors": bytes(9)}
    with pytest.raises(InputError, match=r"no GGUF files.*-GGUF"):
        list_models(REPOSITORY, idle)


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_the_remote_header_says_what_the_downloaded_files_do(hub, tiny_main, tmp_path, ignores_ranges):
    hub.repositories[REPOSITORY] = split_in_two(tiny_main, tmp_path)
    hub.ignores_ranges, hub.drops = ignores_ranges, [300, 900]
    (model,) = list_models(REPOSITORY, idle)
    before = inspect_remote(model, idle)
    assert not model.folder.exists()
    download(model.files, model.folder, model.name, silent)
    assert before == inspect_model(model.path)
    with pytest.raises(InputError, match="only 1 of this model's 2 parts"):
        inspect_remote(replace(model, files=model.files[:1]), idle)


def test_the_header_is_read_without_the_weights(hub, tiny_main):
    hub.repositories[REPOSITORY] = {"tiny.gguf": tiny_main.read_bytes()}
    hub.stalls_after = gguf.GGUFReader(tiny_main).data_offset  # the weights never come
    (model,) = list_models(REPOSITORY, idle)
    assert inspect_remote(model, idle).shape == inspect_model(tiny_main).shape
