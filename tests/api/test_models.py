"""Models by name, and the set-ups that name them."""

import shutil
import subprocess
import sys
from dataclasses import replace

import openai
import pytest

from outrider.api.clients import CLIENTS, Endpoint
from outrider.service.model_names import ModelNames
from outrider.settings import LoadSettings, ModelSettings
from tests.support.api import HI, running
from tests.support.tiny import write_scripted, write_tiny


@pytest.fixture
def library(outrider_home):
    (folder := outrider_home / "models").mkdir(parents=True)
    return folder


def test_a_named_model_answers_as_it_was_left_and_any_other_name_gets_the_loaded_one(library, tmp_path):
    def answer(name):
        reply = api.client.chat.completions.create(model=name, messages=HI)
        return reply.model, reply.choices[0].message.content

    own, other = (
        write_scripted(tmp_path / "own.gguf", ["Own"]),
        write_scripted(library / "Other.gguf", ["Other"]),
    )
    draft = shutil.copy(other, tmp_path / "draft.gguf")
    (library / "broken.gguf").write_bytes(b"GGUF")
    remembered = LoadSettings(ModelSettings(other, kv_type="q8_0"), ModelSettings(draft), 768, threads=1)
    with running() as api:
        workspace = api.workspace
        assert api.http.get("/health").status_code == 200
        with pytest.raises(openai.InternalServerError, match="/v1/models"):
            answer("gpt-4o")
        api.do(lambda: workspace.set_choice(remembered))
        chosen = LoadSettings(ModelSettings(own), context=512, threads=1)
        api.do(lambda: workspace.set_choice(chosen))
        assert [(each.id, each.loaded) for each in api.client.models.list()] == [
            ("own", False),
            ("Other", False),
        ]

        assert answer("other.gguf") == ("Other", "Other") and workspace.loaded_as == remembered
        pid, (first, _) = workspace.engine_pid, api.anthropic.models.list()
        assert (first.id, first.max_input_tokens) == ("Other", 768)
        assert answer("gpt-4o") == answer(str(own)) == answer("Other") == ("Other", "Other")
        with pytest.raises(openai.BadRequestError, match="broken"):
            answer("broken")
        assert workspace.engine_pid == pid and api.serving.recent[-1].asked_model == "broken"
        assert answer("own") == ("own", "Own") and workspace.settings == chosen

        draft.unlink()
        failures = []
        api.do(lambda: workspace.load_failed.connect(failures.append))
        with pytest.raises(openai.InternalServerError, match=r"Other could not be loaded.*draft\.gguf"):
            answer("Other")
        assert answer("gpt-4o") == ("own", "Own") and not failures


def test_a_model_that_is_new_here_gets_the_best_guesser_and_one_that_was_left_without_gets_none(library):
    def draft_for(name):
        api.client.chat.completions.create(model=name, messages=HI, max_tokens=2)
        return api.workspace.loaded.settings.draft

    new, left = (write_tiny(library / f"{name}.gguf", width=256) for name in ("new", "left"))
    small = write_tiny(library / "small.gguf")
    with running() as api:
        api.do(lambda: api.workspace.set_choice(LoadSettings(ModelSettings(left), threads=1)))
        assert draft_for("new").path == small and api.workspace.loaded.settings.main.path == new
        assert draft_for("left") is None


def test_an_automatic_context_grows_for_a_prompt_that_the_model_was_trained_for(tmp_path):
    def tokens_read(size):
        return api.chat([{"role": "user", "content": "1" * size}]).usage.prompt_tokens

    chosen = LoadSettings(ModelSettings(write_scripted(tmp_path / "own.gguf", ["Own"])), threads=1)
    with running() as api:
        workspace = api.workspace
        api.load(chosen.main.path, context=512)
        with pytest.raises(openai.BadRequestError, match="512"):  # one that the user has set stays
            tokens_read(600)

        def as_if_memory_had_been_short():
            workspace.set_choice(chosen)
            workspace.loaded_as = chosen
            workspace.loaded_changed.emit()

        api.do(as_if_memory_had_been_short)
        pid = workspace.engine_pid
        with pytest.raises(openai.BadRequestError, match="512"):  # it was trained for 8,192
            tokens_read(9000)
        assert workspace.engine_pid == pid and tokens_read(600) > 600
        assert workspace.loaded.settings.context == 8192 and workspace.ready and workspace.settings == chosen


def test_every_file_has_a_name_of_its_own(library, tmp_path):
    files = [library / folder / "same.gguf" for folder in ("a", "b", "c/b")]
    files += [library / f"split-0000{number}-of-00002.gguf" for number in (1, 2)]
    for each in files:
        each.parent.mkdir(parents=True, exist_ok=True)
        each.touch()
    names = ModelNames()
    assert [names.find(each, []) for each in ("same", "b/same", "b/same-2", "split")] == files[:4]
    assert names.find(files[3].stem, []) == files[3] and names.name_of(files[1]) == "b/same"
    assert names.find("../models/a/same", []) is names.find("", []) is None
    assert ModelNames().find("same", [tmp_path / "same.gguf"]) == tmp_path / "same.gguf"
    (library / "new.gguf").touch()
    assert names.find("new", []) == library / "new.gguf"


@pytest.mark.skipif(sys.platform == "win32", reason="there the set-up is for PowerShell")
@pytest.mark.parametrize(
    ("client", "program"), [("Claude Code", "claude"), ("Codex CLI", "codex"), ("aider", "aider")]
)
def test_a_models_name_stays_text_in_a_command(client, program):
    api = Endpoint("http://127.0.0.1:4747/v1", "it's $(echo a) `name`; exit 3", 32768, needs_key=False)
    script = f'{program}() {{ echo "$ANTHROPIC_MODEL" "$@"; }}\n{CLIENTS[client](api).text}'
    assert (
        api.model in subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    )
    assert "YOUR_KEY" in CLIENTS[client](replace(api, needs_key=True)).text
