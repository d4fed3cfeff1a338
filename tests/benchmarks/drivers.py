"""Our own work for each token with every kind of head, and with a draft, on real llama.cpp and real drivers.

python -m tests.benchmarks.drivers [REPEATS]

Constructed models keep all of three guesses a round. Time inside llama.cpp's passes is taken out. Their
vocabulary and rows are tiny, so this is the cost of the calls, which `overhead` leaves out.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from outrider.runtime.library import llama
from tests.heads.test_guesses import IN_ORDER, answer, decoder_of
from tests.support.heads import PAIRS, write_pair
from tests.support.runtime import opened, paced_decoder, paced_draft
from tests.support.simulation import FakeClock

GUESSES, TOKENS = 3, 200
inside = [0.0]


def take_out(name):
    function = getattr(llama, name)

    def timed_call(*arguments):
        began = time.perf_counter()
        result = function(*arguments)
        inside[0] += time.perf_counter() - began
        return result

    setattr(llama, name, timed_call)


def own_seconds(decoder):
    inside[0], began = 0.0, time.perf_counter()
    steps = answer(decoder, IN_ORDER, TOKENS, GUESSES, isolated=True)
    assert len(steps) <= TOKENS / (GUESSES + 1) + 2
    return (time.perf_counter() - began - inside[0]) / TOKENS


def main(repeats=15):
    for name in ("llama_decode", "llama_encode"):
        take_out(name)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        draft = stack.enter_context(opened(write_pair(Path(folder), "eagle3", ring=True).main))
        for name in PAIRS:
            with decoder_of(write_pair(Path(folder, name), name, ring=True)) as headed:
                drafted = paced_decoder(
                    headed.main, paced_draft(draft, headed.main, FakeClock()), FakeClock()
                )
                pairs = [(own_seconds(headed), own_seconds(drafted)) for _ in range(repeats)]
            own, other = (1000 * median(each) for each in zip(*pairs, strict=True))
            ratio = median(head / plain for head, plain in pairs)
            print(f"{name:15} {own:.3f} ms a token, a draft {other:.3f}: {ratio:.2f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
