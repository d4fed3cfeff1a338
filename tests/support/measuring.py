"""An engine that a whole test module shares, because starting one takes longer than a tiny race."""

from contextlib import contextmanager

import pytest

from outrider.engine.client import Engine
from outrider.engine.requests import Load


@contextmanager
def loaded_engine(settings, home):
    with Engine() as engine:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OUTRIDER_HOME", str(home))
            engine.call(Load(settings))
        yield engine
