"""Telling a reasoning model's thinking from its reply."""

from typing import NamedTuple

_OPEN, _CLOSE = "<think>", "</think>"


class Parts(NamedTuple):
    """Ranges of the answer's text, which only grow as it streams."""

    thinking: slice
    reply: slice
    still_thinking: bool


def split_thinking(text: str, opens_thinking: bool, finished: bool = True) -> Parts:
    """Until the answer is `finished`, what may be the first half of a tag is held back."""
    nothing = slice(0, 0)
    lead = len(text) - len(text.lstrip())
    if text.startswith(_OPEN, lead):
        start = lead + len(_OPEN)
    elif not finished and _OPEN.startswith(text[lead:]):
        return Parts(nothing, nothing, opens_thinking)
    elif opens_thinking:
        start = 0
    else:
        return Parts(nothing, slice(0, len(text)), False)
    end = text.find(_CLOSE, start)
    if end >= 0:
        return Parts(slice(start, end), slice(end + len(_CLOSE), len(text)), False)
    held = 0 if finished else max(size for size in range(len(_CLOSE)) if text.endswith(_CLOSE[:size]))
    return Parts(slice(start, len(text) - held), nothing, True)
