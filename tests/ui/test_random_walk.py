"""Whatever the user does, in any order: no hang, no Qt warning, no lost message."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from outrider.chat.store import default_path
from outrider.ui.chat.answer_view import AnswerView
from outrider.ui.chat.turn_view import QuestionView
from tests.support.window import pause, wait_until

# Of 100 steps. Each unload or kill costs a fresh process, so they are the rarest.
SHARES = {
    "send": 26,
    "stop": 16,
    "edit": 10,
    "regenerate": 10,
    "resume": 5,
    "switch_chat": 16,
    "switch_draft": 6,
    "tint": 4,
    "side_panel": 4,
    "unload": 1,
    "kill": 2,
}


class Walker:
    def __init__(self, user, draft, seed):
        self.user, self.draft, self.random = user, draft, random.Random(seed)
        self.timing = random.Random(seed)  # apart, so that the steps are the same whatever the engine's pace
        self.answering = user.window.answering
        self.typed = []
        self.seen = {}  # every turn that was ever in the window
        self.answering.accepted.connect(lambda chat: self.seen.update({turn.id: turn for turn in chat.turns}))

    def settle(self):
        """Go on at once, or when the answer has begun, or when it has ended."""
        self.timing.choices([lambda: pause(1), self.user.wait_for_text, self.user.finish], [3, 6, 1])[0]()

    def pick(self, kind):
        self.stop()
        views = [view for view in self.user.page.transcript.views if isinstance(view, kind)]
        return self.timing.choice(views) if views else None

    def send(self):
        self.stop()
        self.typed.append(f"[{len(self.typed)}]")
        # Text that was never sent is still in the box, and goes with this.
        self.user.send(self.user.box.text() + self.typed[-1])

    def stop(self):
        if self.answering.active:
            self.user.stop()
        assert not self.answering.active

    def edit(self):
        if view := self.pick(QuestionView):
            view.edit_button.click()
            QTest.keyClicks(view.editor, " ba")
            QTest.keyClick(view.editor, Qt.Key.Key_Return)

    def regenerate(self):
        if view := self.pick(AnswerView):
            view.regenerate_button.click()

    def resume(self):
        if self.pick(AnswerView):
            self.user.view().resume_button.click()

    def switch_chat(self):
        chats = self.user.window.chat_list
        row = self.timing.randrange(len(chats.titles()) + 1)
        if row == len(chats.titles()):
            chats.new_button.click()
        else:
            chats.view.setCurrentIndex(chats.view.model().index(row))

    def switch_draft(self):
        workspace = self.user.workspace
        workspace.choose(draft=None if workspace.choice.draft else self.draft)
        workspace.set_speculation(
            self.timing.choice(["auto", "off", 3 if workspace.choice.draft else "copy"])
        )

    def tint(self):
        self.user.page.composer.tint.click()

    def side_panel(self):
        self.user.page.side.setVisible(self.user.page.side.isHidden())

    def unload(self):
        self.user.workspace.unload()

    def kill(self):
        if pid := self.user.workspace.engine_pid:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()


@pytest.mark.parametrize("seed", [1])
def test_a_random_walk(open_user, tiny_settings, seed):
    user = open_user(replace(tiny_settings, context=128))
    walker = Walker(user, tiny_settings.draft, seed)
    steps = walker.random.sample(list(SHARES), 500, counts=[5 * share for share in SHARES.values()])
    for step in steps:
        getattr(walker, step)()
        walker.settle()
        shown = [view.turn for view in user.page.transcript.views]
        assert shown == user.turns[len(user.turns) - len(shown) :]

    walker.stop()
    user.workspace.unload()
    wait_until(lambda: not user.workspace.busy)
    user.window.chat_list.new_chat()
    assert user.ask("Still there?").turn.text
    pid = user.workspace.engine_pid
    user.close()
    assert not psutil.pid_exists(pid)

    with closing(sqlite3.connect(default_path())) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored = dict(db.execute("SELECT id, text FROM turns"))
        unsent = [text for (text,) in db.execute("SELECT text FROM typed")]
    assert stored == {turn.id: turn.text for turn in walker.seen.values()}
    everything = "".join([*stored.values(), *unsent])
    assert [text for text in walker.typed if text not in everything] == []
    endings = Counter(turn.record.stop for turn in walker.seen.values() if turn.record)
    assert endings["stopped"] > 10
    assert endings["context"] > 10
