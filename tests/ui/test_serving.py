"""The window's switch, and the API beside a chat."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from PySide6.QtGui import QAction, QGuiApplication

from outrider.settings import LoadSettings, ModelSettings
from outrider.ui.serving.dialog import ApiDialog
from tests.support.api import HI, client_of
from tests.support.chats import stored_chats
from tests.support.tiny import write_scripted
from tests.support.window import wait_until


def open_dialog(user, port=0):
    next(each for each in user.window.findChildren(QAction) if each.text() == "Local A&PI…").trigger()
    dialog = user.window.findChild(ApiDialog)
    dialog.access.port.setValue(port)
    return dialog


def test_chat_and_api_take_turns_and_neither_stops_the_other(open_user, tmp_path):
    model = write_scripted(tmp_path / "endless.gguf", [" one", " two"], repeat=True)
    user = open_user(LoadSettings(ModelSettings(model), context=2**18, threads=1))
    user.workspace.set_speculation("off")
    dialog = open_dialog(user)
    assert dialog.server is None and not user.window.statusBar().isVisible()
    dialog.switch.click()
    dialog.copy_button.click()
    recent, answering = dialog.serving.recent, user.window.answering
    with client_of(QGuiApplication.clipboard().text()) as client, ThreadPoolExecutor() as pool:

        def ask(**options):
            count = len(recent)
            future = pool.submit(client.chat.completions.create, model="any", messages=HI, **options)
            wait_until(lambda: len(recent) > count)
            return future

        try:
            user.send("Count")
            user.wait_for_text()
            waiting = ask(max_tokens=30)
            user.stop()
            wait_until(waiting.done)
            assert waiting.result().usage.completion_tokens == 30
            wait_until(
                lambda: dialog.requests.speed.turn and dialog.requests.speed.turn.record.totals.tokens == 30
            )
            assert dialog.requests.rows()[0].cells[-1].text == "Reached the token limit"

            streaming = ask(stream=True)
            wait_until(streaming.done)
            user.send("Again")
            streaming.result().close()
            user.wait_for_text()
            assert answering.active and recent[-1].outcome == "The client left"

            cut_off = ask()
        finally:
            dialog.switch.click()
        assert isinstance(cut_off.exception(), openai.InternalServerError) and answering.active
    user.stop()
    assert [len(chat.turns) for chat in stored_chats()] == [4]


def test_a_named_model_waits_for_the_chat_and_leaves_the_users_choice(open_user, outrider_home, tmp_path):
    (outrider_home / "models").mkdir(parents=True)
    write_scripted(outrider_home / "models" / "guest.gguf", ["Guest"])
    own = write_scripted(tmp_path / "own.gguf", [" one", " two"], repeat=True)
    user = open_user(LoadSettings(ModelSettings(own), context=2**18, threads=1))
    workspace, answering, dialog = user.workspace, user.window.answering, open_dialog(user)
    dialog.switch.click()
    user.send("Count")
    user.wait_for_text()
    choice, stored = workspace.choice, (outrider_home / "settings.json").read_text()
    with client_of(dialog.server.url) as client, ThreadPoolExecutor() as pool:
        asked = pool.submit(client.chat.completions.create, model="guest", messages=HI)
        wait_until(lambda: dialog.serving.recent)
        user.wait_for_text(len(answering.turn.text) + 100)
        assert answering.active and workspace.ready and not asked.done()
        user.stop()
        wait_until(lambda: workspace.loading)
        user.send("Again")  # while the guest loads
        wait_until(asked.done)
    assert (asked.result().model, asked.result().choices[0].message.content) == ("guest", "Guest")
    assert workspace.choice == choice and json.loads(stored)["models"] == workspace.preferences.get(
        "models", {}
    )
    user.wait_for_text(3)
    assert "one" in answering.turn.text
    user.stop()

    dialog.recipes_button.click()
    wait_until(lambda: dialog.recipes.model.findText("guest") > 0)
    dialog.recipes.model.setCurrentText("guest")
    dialog.recipes.copy_button.click()
    copied = QGuiApplication.clipboard().text()
    assert "guest" in copied and dialog.server.url.removesuffix("/v1") in copied
    assert "guest" in dialog.requests.rows()[0].cells[1].text


def test_it_serves_at_start_but_never_without_the_key_that_it_had(open_user, monkeypatch):
    def started():
        user = open_user()
        wait_until(lambda: user.window.findChild(ApiDialog))
        return user, user.window.findChild(ApiDialog)

    monkeypatch.setenv("OUTRIDER_API_KEY", "sesame")
    dialog = open_dialog(user := open_user())
    dialog.switch.click()
    dialog.at_start.click()
    user.close()
    user, dialog = started()
    assert dialog.server and not dialog.isVisible() and user.window.statusBar().isVisible()
    user.close()
    monkeypatch.delenv("OUTRIDER_API_KEY")
    user, dialog = started()
    assert dialog.server is None and dialog.isVisible() and "not saved" in dialog.notice.text()


def test_a_port_in_use_and_an_address_with_no_key(open_user, outrider_home, monkeypatch):
    monkeypatch.delenv("OUTRIDER_API_KEY", raising=False)
    user = open_user()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        dialog = open_dialog(user, port := taken.getsockname()[1])
        dialog.switch.click()
        assert "is in use" in dialog.notice.text() and not dialog.switch.isChecked()
        dialog.access.host.setText("0.0.0.0")
        dialog.switch.click()
        assert "needs an API key" in dialog.notice.text() and dialog.server is None

    dialog.access.host.clear()
    dialog.access.key.setText("sesame")
    dialog.switch.click()
    dialog.close()
    assert dialog.server and user.window.statusBar().isVisible()
    user.close()
    assert "sesame" not in (outrider_home / "settings.json").read_text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
