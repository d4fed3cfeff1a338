"""Has the draft read the conversation while the user types, so that the answer need not wait for that."""

from collections.abc import Callable

from outrider.engine.requests import ReadAhead
from outrider.prompting.message import Message, Prompt
from outrider.service.chats import Chats
from outrider.service.jobs import Job
from outrider.service.workspace import Workspace

_PAUSE_SECONDS = 0.7
_MOST_CHARACTERS_A_TOKEN = 8


class ReadingAhead:
    def __init__(
        self, workspace: Workspace, chats: Chats, prompt: Callable[[tuple[Message, ...]], Prompt]
    ) -> None:
        self._workspace, self._chats, self._prompt = workspace, chats, prompt
        self.job = Job()

    def note_typing(self) -> None:
        self._workspace.loop.forget(self._read)
        self._workspace.loop.later(_PAUSE_SECONDS, self._read)

    def stop(self) -> None:
        """What was read by now is kept."""
        self._workspace.loop.forget(self._read)
        self.job.abandon()

    def _read(self) -> None:
        workspace, chat, loaded = self._workspace, self._chats.current, self._workspace.loaded
        if workspace.busy:  # with a load, the last answer, or what was typed before
            self.note_typing()
            return
        if not (loaded and loaded.settings.draft and workspace.ready):
            return
        size = len(chat.unsent) + sum(len(each.text) for each in chat.unsent_attachments)
        may_fit = 0 < size < _MOST_CHARACTERS_A_TOKEN * (loaded.settings.context or 0)
        if may_fit and workspace.speculation not in ("off", "copy"):
            # A failure is left for Send to explain.
            self.job = workspace.submit(ReadAhead(self._prompt(chat.with_unsent())))
