"""The first token of a long chat: read afresh, going on, and back from another chat, a race and a restart.

python -m tests.benchmarks.coming_back MAIN.gguf [DRAFT.gguf] [--tokens N] [--threads N] [--no-check]

After the restart nothing is read ahead, but the file is still in the system's page cache.
Exits 1 when the last answer differs from that after reading afresh, where the kernels promise the same bits.
"""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from outrider.engine import cache_folder
from outrider.engine.client import Engine
from outrider.engine.requests import CountPrompt, Generate, Load, OnDisk, WriteCaches
from outrider.prompting.message import Message, Prompt
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.units import GIB, size_text

ON_DISK = OnDisk("benchmark", 8 * GIB)


def ask(*messages):
    return Generate(Prompt(messages, thinking=False), Sampling(seed=1), "auto", 16)


def long_message(engine, tokens):
    text = "Here is my log.\n"
    while engine.call(CountPrompt(Prompt((Message("user", text),)))).tokens < tokens:
        day = text.count("\n")
        text += f"On day {day} we walked {day * 7 % 23 + 4} miles and saw {day * 5 % 11} birds.\n"
    return text


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("main", type=Path)
    parser.add_argument("draft", type=Path, nargs="?")
    parser.add_argument("--tokens", type=int, default=1400)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--no-check", action="store_true", help="spare reading it all afresh at the end")
    given = parser.parse_args()
    draft = given.draft and ModelSettings(given.draft)
    other = ask(Message("user", "Explain to a child, in a few sentences, why the sky is blue."))
    with tempfile.TemporaryDirectory() as home, Engine() as engine:
        os.environ["OUTRIDER_HOME"] = home
        settings = LoadSettings(ModelSettings(given.main), draft, given.tokens + 1500, given.threads)
        loaded = engine.call(Load(settings))
        log, messages = long_message(engine, given.tokens), []
        for day, (name, between) in enumerate(
            [
                ("read afresh", None),
                ("going on", None),
                ("back from another chat", other),
                ("back from a race", replace(other, isolated=True)),
                ("after a restart", Load(settings)),
            ],
            1,
        ):
            if isinstance(between, Load):
                began = time.perf_counter()
                engine.call(WriteCaches(ON_DISK.limit))
                print(f"writing {size_text(cache_folder.size())}: {time.perf_counter() - began:.2f} s")
            away = between and engine.call(between)
            messages.append(Message("user", f"{'' if messages else log}How far did we walk on day {day}?"))
            answer = engine.call(request := replace(ask(*messages), on_disk=ON_DISK))
            messages.append(Message("assistant", answer.text))
            print(
                f"{name}: {answer.first_token_seconds:.2f} s, "
                f"{answer.cached_tokens} of {answer.prompt.tokens} tokens cached"
            )
            if between is other:
                print(f"  that other chat, with the saving of this one: {away.first_token_seconds:.2f} s")
        if given.no_check:
            return
        same = engine.call(replace(request, isolated=True)).tokens == answer.tokens
    print(f"the same tokens as after reading afresh: {'yes' if same else 'no'}")
    sys.exit(loaded.same_bits and not same)


if __name__ == "__main__":
    main()
