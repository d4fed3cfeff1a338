"""How a model writes tool calls, as data. `grammar` and `reader` both follow from it.

    opening NAME heading  key value, key value  ends tail  between NAME heading ... tail  closing

Each piece is a literal: text with slots, whose blank space counts for nothing.
"""

from dataclasses import dataclass

from outrider.prompting.message import Tool

CDATA = "<![CDATA["
ESCAPING_QUOTES = ('"', "'")  # between these, a backslash escapes


def closing_quote(quote: str) -> str:
    return "]]>" if quote == CDATA else quote


@dataclass(frozen=True, slots=True)
class Notation:
    """How named values are written. The defaults are JSON's."""

    key_opens: str = ""
    key_closes: str = ":"  # its last blank space is no part of a bare string
    value_closes: str = ""  # nor is its first
    separator: str = ","
    ends: str = "}"
    key_quotes: tuple[str, ...] = ('"',)  # "" is none
    quotes: tuple[str, ...] = ('"',)  # with "", only the schema tells the text 12 from the number
    python: bool = False  # True, False and None are understood
    type_words: tuple[tuple[str, str], ...] = ()  # for each type, what fills the slot in `key_closes`
    item_key: str = ""  # arrays and objects are written as named values too, and this names an item
    inner: "Notation | None" = None  # of what is inside brackets, where that differs

    @property
    def bare(self) -> bool:
        return "" in self.quotes

    @property
    def more(self) -> str:
        return self.separator + self.key_opens

    @property
    def looks_ahead(self) -> bool:
        """A bare string may hold `value_closes`: it ends only where another key follows, or the end."""
        return not self.item_key


@dataclass(frozen=True, slots=True)
class Opening:
    text: str
    trigger: str  # the start of it that proves a call. Empty where it takes a tool's name to tell
    anywhere: bool  # or only before any other text


@dataclass(frozen=True, slots=True)
class CallFormat:
    """In each tuple, the template's own way comes first."""

    openings: tuple[Opening, ...]
    headings: tuple[str, ...]
    arguments: Notation
    tails: tuple[str, ...]
    betweens: tuple[str, ...]  # empty where a turn has one call
    closing: str  # the answer may end anywhere in it
    ends_thinking: bool = False  # these models may call without closing their thinking


@dataclass(frozen=True, slots=True)
class Calls:
    """The calls that one answer may make."""

    format: CallFormat
    tools: tuple[Tool, ...]
    required: bool = False  # the answer starts with one
    parallel: bool = True
