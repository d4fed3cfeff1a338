from contextlib import ExitStack

import pytest

from tests.support.api import TOOL_TEMPLATE, running
from tests.support.tiny import write_scripted


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a server that lasts for the module. Use it from a fixture of that scope."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTRIDER_HOME", str(tmp_path_factory.mktemp("home")))
        yield lambda **access: stack.enter_context(running(**access))
        stack.close()


@pytest.fixture(autouse=True)
def no_models_of_other_programs(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "OLLAMA_MODELS", "LLAMA_CACHE", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "nowhere"))


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    """It thinks, says a word, and calls `edit` and then `files__show`."""
    pieces = [
        *("<think>", "Hmm", "</think>", "Looking", "."),
        '<tool_call>\n{"name": "edit", "arguments": {"input": "one',
        '\\n\\"two\\"',
        ' é"}}\n</tool_call>',
        '<tool_call>\n{"name": "files__show", "arguments": {"lines": 3}}\n</tool_call>',
    ]
    return write_scripted(tmp_path_factory.mktemp("api") / "caller.gguf", pieces, template=TOOL_TEMPLATE)


@pytest.fixture(scope="session")
def endless(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("api") / "endless.gguf", [" one", " two"], repeat=True)
