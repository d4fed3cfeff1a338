import os
from functools import cache

import pytest

from outrider.engine.client import Engine
from outrider.engine.requests import DescribeBuild
from tests.support.gpu import write_case


@pytest.fixture(scope="session")
def devices():
    with Engine() as engine:
        found = engine.call(DescribeBuild()).devices
    if len(found) == 1:
        named = os.environ.get("GGML_VK_VISIBLE_DEVICES")
        (pytest.fail if named else pytest.skip)("llama.cpp sees no graphics card here")
    return found


@pytest.fixture(scope="session")
def card(devices):
    return devices[0]


@pytest.fixture(scope="session")
def case(card, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    return cache(lambda architecture: write_case(folder, architecture))
