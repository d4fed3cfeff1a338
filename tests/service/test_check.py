import json
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from launcher.install import working_cards
from launcher.shell import SetupError
from outrider.cli.main import main
from outrider.engine.requests import DescribeBuild, Generate
from outrider.models.progress import silent
from outrider.models.tiny import write_llama
from outrider.prompting.builder import PromptBuilder
from outrider.runtime.devices import local_backends
from outrider.runtime.model import LlamaModel
from outrider.runtime.vocabulary import Vocabulary
from outrider.service.doctor import bug_report, check
from outrider.settings import ModelSettings
from tests.support.lenders import lenders


def test_the_processor_and_a_remote_device_pass_and_the_launcher_takes_their_word(capsys):
    with lenders(1) as (address,):
        assert main(["doctor", "--check", "--json", "--remote", address]) == 0
    printed = json.loads(capsys.readouterr().out)
    report, checks = printed["check"], printed["checks"]
    steps = sum(len(trial["steps"]) for trial in report["trials"])
    assert len(checks) == steps == len({each["name"] for each in checks})
    assert all(each["passed"] and each["detail"] for each in checks)
    remote = next(trial for trial in report["trials"] if trial["kind"] == "remote")
    outcomes = {step["name"]: step["outcome"] for step in remote["steps"]}
    assert outcomes == dict.fromkeys(("load", "decode", "tokens", "guesses", "memory"), "passed")
    assert report["passed"] and address in working_cards(report["trials"])


def test_a_death_at_the_first_token_is_a_finding_and_the_launcher_refuses_the_build(engine, monkeypatch):
    build, call = engine.call(DescribeBuild()), engine.call

    def dying(request, *listener):
        if isinstance(request, Generate):
            engine.kill()
        return call(request, *listener)

    monkeypatch.setattr(engine, "call", dying)
    (trial,) = check.check_devices(
        engine, replace(build, devices=build.devices[-1:], kernels="stock"), silent
    )
    assert [(step.name, step.outcome) for step in trial.steps] == [("load", "passed"), ("decode", "failed")]
    assert bug_report.BugReport(None, [trial]).verdict == "The check failed on CPU."
    with pytest.raises(SetupError, match="fails on CPU: The engine stopped"):
        working_cards([asdict(trial)])


def test_a_build_that_does_not_load_fails_with_a_report_that_names_no_user(capsys, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "željko"))
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(tmp_path / "željko" / "lib"))
    assert main(["doctor", "--check"]) == 1
    text = capsys.readouterr().out
    assert "could not run" in text and str(Path("~", "lib")) in text and "željko" not in text


def test_a_user_name_goes_from_every_spelling_of_a_path(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path(r"C:\Users\Ann Lee"))
    monkeypatch.setattr(bug_report.tempfile, "gettempdir", lambda: r"C:\Users\ANNLEE~1\Temp")
    monkeypatch.setattr(bug_report.getpass, "getuser", lambda: "ann")
    text = r"'c:\\users\\Ann Lee\\a' C:/Users/Ann Lee/b C:\Users\ANNLEE~1\Temp\c /media/ann/d cannot /annex"
    assert bug_report.anonymous(text) == r"'~\\a' ~/b TEMP\c /media/USER/d cannot /annex"


def test_other_tokens_and_guesses_that_prove_nothing_fail():
    def failures(guessed, accepted, reference):
        plain, fixed = (
            SimpleNamespace(tokens=right),
            SimpleNamespace(tokens=guessed, accepted=accepted, drafted=9),
        )
        return [
            step.name
            for step in check.judge_answers(plain, fixed, plain, reference)
            if step.outcome == "failed"
        ]

    right, wrong = [1] * check.TOKENS, [2] * check.TOKENS
    assert failures(right, 5, right) == []
    assert failures(right, 5, wrong) == ["tokens"]
    assert failures(wrong, 5, right) == failures(right, 0, right) == ["guesses"]


def test_no_token_of_the_answer_is_near_a_tie(tmp_path):
    settings = ModelSettings(write_llama(tmp_path / "main.gguf", check.SEED), 0)
    with closing(LlamaModel(settings, 256, 1, local_backends())) as model:
        row = model.read(PromptBuilder(Vocabulary(model.handle), 256).build(check.PROMPT).tokens)
        for _ in range(check.TOKENS):
            assert np.diff(np.sort(row))[-1] > 0.2
            row = model.decode([int(row.argmax())], 1)[0]


def test_the_draft_holds_the_k_quants_of_a_usual_model(engine, tmp_path):
    check.write_draft(engine, path := tmp_path / "draft.gguf")
    assert {each.tensor_type.name for each in gguf.GGUFReader(path).tensors} >= {"Q4_K", "Q6_K", "Q8_0"}
