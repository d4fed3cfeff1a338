import os
import signal
import socket
import subprocess
import sys

import openai
import pytest

from outrider.cli.main import main
from outrider.engine import cache_folder
from outrider.fit.estimate.measured import Measured
from outrider.settings import ModelSettings
from tests.support.api import HI, client_of, until
from tests.support.chats import stored_chats
from tests.support.tiny import write_scripted


def test_serves_until_it_is_ended_and_logs_no_key_and_no_text(tmp_path):
    model = write_scripted(tmp_path / "polite.gguf", ["Good", " day"])
    command = [sys.executable, "-m", "outrider", "serve", "--main", model, "--threads", "1", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"OUTRIDER_API_KEY": "sesame"}, **pipes) as process:
        try:
            url = process.stdout.readline().removeprefix("Serving polite at ").split()[0]
            with client_of(url, "sesame") as client:
                answer = client.chat.completions.create(model="any", messages=HI)
                with pytest.raises(openai.AuthenticationError):
                    client.with_options(api_key="sesame2").models.list()
        finally:
            process.terminate()
        out, err = process.communicate()
    assert url.startswith("http://127.0.0.1:") and answer.choices[0].message.content == "Good day"
    assert process.returncode == 0 or sys.platform == "win32"
    assert "/v1/chat/completions: Done" in err and "Traceback" not in err
    assert "sesame" not in out + err and "Good" not in out + err and not stored_chats()
    assert not cache_folder.root().exists()


def test_with_no_main_the_library_is_served_with_the_options_given(outrider_home):
    (outrider_home / "models").mkdir(parents=True)
    model = write_scripted(outrider_home / "models" / "polite.gguf", [" one", " two"], repeat=True)
    words = ["serve", "--threads", "1", "--ctx", "768", "--speculate", "off", "--port", "0", "--keep-caches"]
    with subprocess.Popen(
        [sys.executable, "-m", "outrider", *words], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            with client_of(
                process.stdout.readline().removeprefix("Serving the library at ").split()[0]
            ) as client:
                assert (
                    client.responses.create(model="polite", input="Hi " * 20, max_output_tokens=9).model
                    == "polite"
                )
                assert client.models.retrieve("polite").max_model_len == 768
                until(lambda: Measured.read().alone(ModelSettings(model, gpu_layers=0)))
        finally:
            process.terminate()
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
    assert (process.returncode == 0 and cache_folder.size()) or sys.platform == "win32"


def test_a_port_in_use(tiny_main, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "--main", str(tiny_main), "--port", str(port)]) == 1
    assert f"Port {port} is in use" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--host", "0.0.0.0"], "needs an API key"),
        (["--host", "0.0.0.0", "--api-key", " "], "needs an API key"),
        (["--host", ""], "not a host's name"),
        (["--port", "70000"], "65535"),
        (["--allow-origin", "*"], "not a web page's origin"),
        (["--speculate", "3"], "needs a draft"),
    ],
)
def test_it_refuses_to_start(words, message, capsys, monkeypatch):
    monkeypatch.delenv("OUTRIDER_API_KEY", raising=False)
    monkeypatch.setattr("outrider.cli.serve.Server", None)  # so that no outcome can listen anywhere
    assert main(["serve", *words]) == 2
    assert message in capsys.readouterr().err
