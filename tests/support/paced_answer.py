"""A long answer with formulas and code, sent from the engine's process at a set pace. Imports no Qt."""

import re
import time
from itertools import count, islice

from outrider.decoding.records import Activity, Origin
from outrider.records import Answer, PromptFacts, Round
from outrider.settings import Sampling
from tests.support.call import Call

_PROSE = "## Part {0}\n\nThis part is **short**, and `step_{0}` does the work:\n\n- it reads\n- it adds\n\n"
_MATHS = "For $n = {0}$, \\(x_{{{0}}}^2 \\ge 0\\):\n\n$$\n\\sum_{{k=1}}^{{{0}}} \\frac{{k}}{{2}}\n- 1\n$$\n\n"
_CODE = 'def step_{0}(items):\n    """Add them."""\n    return sum(x * {0} for x in items)  # easy\n\n'


def request(tokens, per_second):
    return Call(_stream, (tokens, per_second))


def _pieces():
    """Some prose with formulas, then one code block that never closes."""
    for number in count():
        text = (_PROSE + _MATHS if number < 60 else "```python\n" if number == 60 else _CODE).format(number)
        yield from re.findall(r"\s+|\w+ ?|\W", text)


def _stream(session, tokens, per_second):
    pieces, began = _pieces(), time.perf_counter()
    session.emit(facts := PromptFacts(0, 0, 0, False, (1.0,) * 4))
    chain = (Origin.DRAFT, Origin.COPY, Origin.DRAFT)
    for sent in range(0, tokens, 2):
        time.sleep(max(0, began + sent / per_second - time.perf_counter()))
        turned = chain[sent % 3 :] + chain[: sent % 3]
        elapsed = time.perf_counter() - began
        session.emit(Round((0, 0), tuple(islice(pieces, 2)), turned, 1, elapsed, 0, 0, Activity.DRAFTING))
    return Answer((), "length", facts, Sampling(), "auto", time.perf_counter() - began, ())
