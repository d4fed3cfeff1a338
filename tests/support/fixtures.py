"""Fixtures that several test folders share."""

import pytest

from outrider.engine.client import Engine
from outrider.settings import LoadSettings, ModelSettings
from tests.support.tiny import write_tiny

TINY_SEED = 0


@pytest.fixture(scope="session")
def tiny_main(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("tiny") / "tiny-main.gguf", seed=TINY_SEED)


@pytest.fixture(scope="session")
def tiny_draft(tiny_main):
    """A perturbed copy, so that some guesses are kept and some are rejected."""
    return write_tiny(tiny_main.with_name("tiny-draft.gguf"), seed=TINY_SEED, noise=0.1)


@pytest.fixture(scope="session")
def tiny_settings(tiny_main, tiny_draft):
    return LoadSettings(ModelSettings(tiny_main), ModelSettings(tiny_draft), context=1024, threads=1)


@pytest.fixture
def engine():
    with Engine() as engine:
        yield engine
