"""What a pass costs by its width, the first time, and in the two passes after a change of width."""

import time

import numpy as np

from outrider.decoding.planner.costs import SETTLED
from outrider.settings import MAX_CHECK_ROWS

_CHANGING = 8  # the widest pass whose changes count


def measure_widths(model, depth, repeats, widths=range(1, MAX_CHECK_ROWS + 1), clock=time.perf_counter):
    """In seconds. `widths` begins with 1."""

    def one_pass(width):
        began = clock()
        model.decode(range(300, 300 + width), width if width <= MAX_CHECK_ROWS else 1)
        seconds = clock() - began
        model.rewind(depth)
        return seconds

    model.read([300 + index % 1000 for index in range(depth)])
    first = [one_pass(width) for width in widths]
    runs = np.array([[[one_pass(width) for _ in range(SETTLED)] for width in widths] for _ in range(repeats)])
    changed, *_, steady = np.median(runs, 0).T
    narrow = runs[:, np.array(widths) <= _CHANGING]
    change, second = np.median(narrow[..., :-1] - narrow[..., -1:], (0, 1)).tolist()
    return {
        "rows": list(widths),
        "seconds": steady.tolist(),
        "first_use_seconds": np.maximum(first - changed, 0).tolist(),
        "change_seconds": change,
        "second_pass_seconds": second,
    }
