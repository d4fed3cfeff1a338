"""What a template tells about its model, mostly by being shown small conversations."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from outrider.errors import InputError
from outrider.prompting.calls.learning import QUESTION, REPLY
from outrider.prompting.calls.usage import ToolUse
from outrider.prompting.formats import FORMATS, format_of
from outrider.prompting.message import Message
from outrider.prompting.reader import unfinished
from outrider.prompting.template import ChatTemplate
from outrider.prompting.thinking import ThinkingControls

_MARKER = re.compile(r"\s*(<[^<>\s]+>|\[e~\[)")  # the last is MiniMax's
_ASKED, _ANSWERED = Message("user", QUESTION), Message("assistant", REPLY)


class Dialect:
    def __init__(self, template: ChatTemplate, special_texts: Collection[str]) -> None:
        self.template, self._special_texts = template, special_texts
        self._tool_use: tuple[dict[str, Any], ToolUse] | None = None
        self.answer_format = format_of(template.source) or ("think" if "</think>" in special_texts else "")
        self.format = FORMATS[self.answer_format or "think"]
        # With no format known, an answer's first marker may turn out to be any format's.
        formats = [self.format] if self.answer_format else FORMATS.values()
        self.markers = " ".join(marker for each in formats for marker in each.markers)

    def opens_thinking(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.format.opens)

    def into_thinking(self, prompt: str) -> str:
        """Where the model would open its thinking itself."""
        form = self.format
        settled = prompt.rstrip().endswith(form.opens + form.closes) or not (
            self.answer_format and form.opens
        )
        return prompt if settled else prompt + form.opens[0]

    def past_thinking(self, prompt: str) -> str:
        return prompt + self.format.closes[0] if self.opens_thinking(prompt) else prompt

    def at_reply(self, prompt: str) -> str:
        prompt, opening = self.past_thinking(prompt), self.format.reply_prompt
        return prompt if prompt.endswith(opening) else prompt[: unfinished(prompt, [opening])] + opening

    @cached_property
    def thinking(self) -> ThinkingControls:
        return ThinkingControls(self.template)

    def tool_use(self, template_kwargs: dict[str, Any]) -> ToolUse:
        """Some templates have a variable that picks the format."""
        variables = {name: value for name, value in template_kwargs.items() if "tool" in name}
        if self._tool_use is None or self._tool_use[0] != variables:
            self._tool_use = variables, ToolUse(self.template, self.format, self._special_texts, variables)
        return self._tool_use[1]

    @cached_property
    def turn_end(self) -> str:
        """The marker after an earlier reply, unless it also occurs inside answers."""
        after = self._render([_ASKED, _ANSWERED, _ASKED]).partition(REPLY)[2]
        for marker in self.format.reply_closes:
            after = after.removeprefix(marker)
        found = _MARKER.match(after)
        return found[1] if found and not any(found[1] in each for each in self.format.markers) else ""

    @cached_property
    def separators(self) -> set[str]:
        """The first special token after a question, and after a reply. No message can hold one."""
        found = (
            [
                (gap.index(each), -len(each), each)
                for each in self._special_texts
                if each.strip() and each in gap
            ]
            for gap in self._gaps[1:]
        )
        return {min(each)[-1] for each in found if each}

    @cached_property
    def answer_header(self) -> str:
        """What comes before an earlier reply, from its separator on."""
        gap = "".join(self._gaps[1:2])
        return gap[min((gap.index(each) for each in self.separators if each in gap), default=len(gap)) :]

    @cached_property
    def _gaps(self) -> list[str]:
        """Around a question, its reply and the next question."""
        text = self._render([_ASKED, _ANSWERED, _ASKED])
        return re.split(f"{re.escape(QUESTION)}|{re.escape(REPLY)}", text)

    @cached_property
    def takes_late_system(self) -> bool:
        late = Message("system", "Probe instruction")
        return late.content in self._render([_ASKED, _ANSWERED, late, _ASKED]).partition(REPLY)[2]

    def _render(self, turns: Sequence[Message]) -> str:
        with suppress(InputError):
            return self.template.render(turns, {}, datetime.now())
        return ""
