import json

from outrider.models.library.sources import find_models
from outrider.service.model_names import ModelNames


def manifest(weights):
    return {"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{weights}"}]}


def listing(*runners):
    formats = {"mlx": "safetensors"}
    entries = [
        {"digest": f"sha256:{each}", "runner": each, "format": formats.get(each, "gguf")} for each in runners
    ]
    return {"manifests": entries}


def test_ollamas_second_layout_gives_each_tag_once_and_prefers_llama_cpps_file(tmp_path, monkeypatch):
    new = "manifests-v2/ollama.com/library"
    files = {
        f"{new}/plain/latest": manifest("plain"),
        f"{new}/both/4b": listing("mlx", "ggml", "llamacpp"),
        f"{new}/one/4b": listing("absent", "ggml"),
        f"{new}/apple/4b": listing("mlx"),
        f"{new}/list/broken": [],
        f"{new}/outside/broken": manifest("../elsewhere"),
        "manifests/registry.ollama.ai/library/both/4b": manifest("patched"),
        "blobs/sha256-mlx": manifest("tensors"),
        "blobs/sha256-ggml": manifest("patched"),
        "blobs/sha256-llamacpp": manifest("upstream"),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    found = [(each.name, each.path.name) for each in find_models([tmp_path]) if tmp_path in each.path.parents]
    assert found == [
        ("both:4b", "sha256-upstream"),
        ("one:4b", "sha256-patched"),
        ("plain:latest", "sha256-plain"),
    ]
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    assert ModelNames().find("Plain", []) == tmp_path / "blobs/sha256-plain"
