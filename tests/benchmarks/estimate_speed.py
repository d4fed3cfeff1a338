"""How long the estimate's three interactive paths take: a header, a cached library, and the context slider.

python -m tests.benchmarks.estimate_speed
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication

from outrider import paths
from outrider.models.gguf.info import inspect_model
from outrider.models.library import scan_library
from outrider.ui import theme
from outrider.ui.workspace import QtWorkspace
from tests.support.budgets import hide_other_programs
from tests.support.fit_window import FitWindow
from tests.support.shapes import PUBLISHED
from tests.support.sparse import made_up_tokens, write_sparse

LIBRARY_MODELS = 200


def timed(work, repeats):
    seconds = []
    for index in range(repeats):
        start = time.perf_counter()
        work(index)
        seconds.append(time.perf_counter() - start)
    return seconds


def show(name, seconds, target):
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{name:44} median {median:6.1f} ms   worst {worst:6.1f} ms   target {target} ms")


def header(folder):
    merges = {
        "tokenizer.ggml.merges": list(made_up_tokens(151387)),
        "tokenizer.ggml.token_type": [1] * 151936,
    }
    path = write_sparse(folder / "header.gguf", PUBLISHED["Qwen3-32B"].but(merges))
    show("header with 152k tokens and their merges", timed(lambda _: inspect_model(path), 10), 300)


def slider(app):
    theme.apply("light")
    workspace = QtWorkspace()
    window = FitWindow(workspace)
    window.choose_published("Qwen3-32B", "Qwen3-4B", "Qwen3-0.6B")
    window.page.chooser.card.setCurrentText("GeForce RTX 3090 (24 GB)")
    handle = window.page.context.slider
    handle.setSliderDown(True)

    def move(index):
        handle.setValue(index)
        app.processEvents()
        window.page.repaint()

    move(1)
    show("slider move, with repaint", timed(move, handle.maximum() + 1), 50)
    window.close()
    workspace.close()


def library():
    blueprints = list(PUBLISHED.values())
    for index in range(LIBRARY_MODELS):
        # A listing from the cache does not depend on the vocabulary, so a small one saves disk space.
        blueprint = blueprints[index % len(blueprints)].but(tokens=5000)
        write_sparse(paths.models_folder() / f"model-{index}.gguf", blueprint)
    count = len(scan_library())
    show(f"cached library of {count} models", timed(lambda _: scan_library(), 10), 300)


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    app = QApplication([])
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        hide_other_programs(Path(name), patch)
        patch.setenv("OUTRIDER_HOME", str(Path(name, "window")))
        header(Path(name))
        slider(app)
        patch.setenv("OUTRIDER_HOME", str(Path(name, "library")))
        library()


if __name__ == "__main__":
    main()
