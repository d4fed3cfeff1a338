"""How soon Stop takes effect, and what learning the costs adds to a first load.

python -m tests.benchmarks.stopping MAIN.gguf DRAFT.gguf
"""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from outrider.engine.client import Engine
from outrider.engine.requests import Generate, Load
from outrider.prompting.message import Message, Prompt
from outrider.settings import LoadSettings, ModelSettings, Sampling


def seconds_to_stop(engine, text, after):
    pressed = []
    timer = threading.Timer(after, lambda: (pressed.append(time.perf_counter()), engine.cancel()))
    timer.start()
    answer = engine.call(Generate(Prompt((Message("user", text),)), Sampling(seed=1), isolated=True))
    ended = time.perf_counter()
    timer.join()
    assert answer.stop == "stopped"
    return ended - pressed[0]


def main():
    settings = LoadSettings(*(ModelSettings(Path(name)) for name in sys.argv[1:3]))
    with Engine() as engine:
        for _ in range(2):
            with tempfile.TemporaryDirectory() as home:
                os.environ["OUTRIDER_HOME"] = home
                for kind in ("first load", "later load"):
                    engine.unload()
                    began = time.perf_counter()
                    engine.call(Load(settings))
                    print(f"{kind}: {time.perf_counter() - began:.1f} s")
        with tempfile.TemporaryDirectory() as home:
            os.environ["OUTRIDER_HOME"] = home
            engine.call(Load(settings))
            for name, text in (("a long prompt", "one two " * 2000), ("an answer", "Write a long story.")):
                slowest = max(seconds_to_stop(engine, text, after) for after in (1.1, 1.5, 1.9))
                print(f"Stop during {name}: {slowest:.3f} s at worst")


if __name__ == "__main__":
    main()
