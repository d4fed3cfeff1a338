"""The fixed text of a format, and how it is matched in text that is still arriving."""

import re
from collections.abc import Generator, Iterable
from functools import lru_cache
from typing import TypeVar

NAME, KEY, TYPE, ID = SLOTS = "«name»", "«key»", "«type»", "«id»"
ID_PATTERN = r"[A-Za-z0-9_.:-]{1,64}"
NO, UNSURE = -1, -2  # what `match` gives in place of an end

_WORD = re.compile(r"\s*(?:«\w+»|</?[^<>\s«]*>?|\[[A-Z_]+\]|\w+|\S)")
_SPACE = re.compile(r"[ \t\r\n]*")
_ID = re.compile(ID_PATTERN)

Value = TypeVar("Value")
Reading = Generator[None, None, Value]  # yields when it needs more text


class MalformedError(Exception):
    pass


@lru_cache(maxsize=1024)
def words(literal: str) -> tuple[str, ...]:
    """Tags, slots, names and single marks, each with the blank space before it."""
    return tuple(_WORD.findall(literal))


def match(literal: str, text: str, at: int, slots: dict[str, str]) -> int:
    """Where the literal ends in the text. A slot that is not filled takes any id."""
    for word in map(str.lstrip, words(literal)):
        at = after_space(text, at)
        if word in SLOTS and word not in slots:
            end = found.end() if (found := _ID.match(text, at)) else at
            if end in (len(text), at):
                return UNSURE if end == len(text) else NO
            at = end
        elif text.startswith(word := slots.get(word, word), at):
            at += len(word)
        else:
            return UNSURE if word.startswith(text[at : at + len(word)]) else NO
    return at


def after_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


class Cursor:
    """A place in growing text. Only `text[at:]` is kept, so no reading holds an index while it waits."""

    def __init__(self) -> None:
        self.text, self.at, self.final = "", 0, False
        self.slots: dict[str, str] = {}
        self._dropped = 0

    @property
    def position(self) -> int:
        return self._dropped + self.at

    def add(self, text: str) -> None:
        self.text, self.at, self._dropped = self.text[self.at :] + text, 0, self.position

    def wait(self) -> Reading[None]:
        if self.final:
            raise MalformedError("it ends too soon")
        yield

    def ahead(self, literal: str, skip: int = 0) -> Reading[int]:
        """Where the literal ends, if it comes next."""
        while (end := match(literal, self.text, self.at + skip, self.slots)) == UNSURE and not self.final:
            yield
        return end

    def take(self, *literals: str) -> Reading[bool]:
        """The first of them that comes next."""
        for literal in literals:
            if (end := (yield from self.ahead(literal))) >= 0:
                self.at = end
                return True
        return False

    def take_exactly(self, text: str) -> Reading[bool]:
        while not self.final and len(rest := self.text[self.at :]) < len(text) and text.startswith(rest):
            yield
        found = self.text.startswith(text, self.at)
        self.at += found * len(text)
        return found

    def expect(self, *literals: str) -> Reading[None]:
        if not (yield from self.take(*literals)):
            raise MalformedError(f"'{literals[0].strip()}' is missing")

    def fill(self, slot: str, values: Iterable[str], literals: Iterable[str]) -> Reading[str | None]:
        """The longest of the values that comes next, followed by one of the literals, which stays unread."""
        for value in sorted(values, key=len, reverse=True):
            self.slots[slot] = value
            for literal in literals:
                if (yield from self.ahead(slot + literal)) >= 0:
                    yield from self.take(slot)
                    return value
        return None

    def skip_space(self) -> Reading[None]:
        while (at := after_space(self.text, self.at)) == len(self.text):
            self.at = at
            yield from self.wait()
        self.at = at

    def run(self, pattern: re.Pattern[str]) -> Reading[str]:
        """All that the pattern matches, once something else follows."""
        while (
            (found := pattern.match(self.text, self.at)) and found.end() == len(self.text) and not self.final
        ):
            yield
        self.at = found.end() if found else self.at
        return found[0] if found else ""
