"""Which ways to think a template offers, and the variables that choose one."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from outrider.errors import InputError
from outrider.prompting.message import LEVELS, Level, Message, ThinkingChoices
from outrider.prompting.template import ChatTemplate

_LEVEL_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
_USUAL: tuple[Level, ...] = ("low", "medium", "high")
_NONSENSE = "zigzag"


class ThinkingControls:
    def __init__(self, template: ChatTemplate) -> None:
        self._template, self._now = template, datetime.now()
        self._names = [each for each in _LEVEL_VARIABLES if each in template.source]
        self._on: dict[str, Any] = {"enable_thinking": True, "thinking": True}
        self._off: dict[str, Any] = {"enable_thinking": False, "thinking": False}
        if not re.search("think|reasoning", template.source):
            self.choices = ThinkingChoices()
            return
        if self._quotes("disabled"):  # MiniMax
            self._on["thinking_mode"], self._off["thinking_mode"] = "enabled", "disabled"
        if "thinking_budget == 0" in template.source:  # Seed
            self._off["thinking_budget"] = 0
        for word in filter(self._quotes, ("none", "no_think")):
            self._off |= dict.fromkeys(self._names, word)
        texts, off = self._level_texts(), self._render(self._off)
        if texts and self._render(self._on) == off and off not in texts.values():  # only a level turns it on
            self._on |= dict.fromkeys(self._names, [*texts][-1])
        on = self._render(self._on)
        usual = next((level for level, text in texts.items() if text == on), None)
        self.choices = ThinkingChoices(bool(on and off) and on != off, tuple(texts), usual)

    def variables(self, thinking: bool | Level) -> dict[str, Any]:
        choices = self.choices
        if thinking is False and choices.can_switch:
            return self._off
        if thinking is True or not choices.levels:
            return self._on if thinking else self._off
        return self._on | dict.fromkeys(self._names, choices.nearest(thinking or LEVELS[0]))

    def _level_texts(self) -> dict[Level, str]:
        """The levels that make a difference, each with its prompt."""

        def render(word: str) -> str:
            return self._render(self._on | dict.fromkeys(self._names, word))

        if not self._names:
            return {}
        known = set(filter(self._quotes, LEVELS))
        if _NONSENSE in (unknown := render(_NONSENSE)):  # it prints whatever it is given
            known |= {*_USUAL}
        elif not unknown:  # it refuses what it does not know
            known = {*LEVELS}
        elif known.isdisjoint(LEVELS[:3]):  # it only knows how to think more
            known.add("medium")
        by_text = {text: level for level in LEVELS if level in known and (text := render(level))}
        return {level: text for text, level in by_text.items()} if len(by_text) > 1 else {}

    def _quotes(self, word: str) -> bool:
        return bool(re.search(f"['\"]{word}['\"]", self._template.source))

    def _render(self, variables: dict[str, Any]) -> str:
        with suppress(InputError):  # said when the template is first needed
            return self._template.render([Message("user", "Hello")], variables, self._now)
        return ""


def thinking_choices(source: str) -> ThinkingChoices:
    with suppress(InputError):
        return ThinkingControls(ChatTemplate(source, "", "")).choices
    return ThinkingChoices()
