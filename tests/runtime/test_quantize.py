from pathlib import Path

from outrider.engine.quantizing import quantize
from outrider.models.gguf.info import inspect_model
from outrider.models.progress import silent


def test_relative_paths_and_a_folder_with_other_letters(tiny_main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.gguf").write_bytes(tiny_main.read_bytes())
    target = Path("Željko 田中", "out.gguf")
    quantize(Path("in.gguf"), target, "Q4_0", "Tiny", silent)
    assert list(target.parent.iterdir()) == [target]
    assert inspect_model(target).path.stat().st_size < tiny_main.stat().st_size / 2
