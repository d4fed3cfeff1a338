"""Grammars in llguidance's Lark: values in any notation, with their keys in any order."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from outrider.prompting.calls.format import ESCAPING_QUOTES, Notation, closing_quote
from outrider.prompting.calls.literals import ID, ID_PATTERN, KEY, SLOTS, TYPE, words
from outrider.prompting.calls.values import KEYWORDS
from outrider.prompting.json_rules import SCALAR_KEYWORDS, json_rule, scalar_rule
from outrider.prompting.schemas import Schema
from outrider.prompting.shapes import Shapes, item_of

GAP = "SPACE?"
_SPACE = r"[ \t\r\n]"
_ANY = "(?s:.*)"
_ESCAPE = r'\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4}'
_JSON_STRING = rf'"([^"\\\x00-\x1f]|{_ESCAPE})*"'
# Models forget to escape quotes in code. Were the first to end an argument, the mask would cut a file short.
_ARGUMENT_STRING = rf'"([^"\\\x00-\x1f]|{_ESCAPE}|"[" ]*([^"\\\x00-\x20,}}]|{_ESCAPE}))*"[" ]*'
_BARE_KEY = r"""[^\s"'<>=:,(){}\[\]]{1,200}"""
_TRACKED_KEYS = 64  # the bits of a rule's parameter
_DEEPEST, _LARGEST_COUNT = 24, 100_000
_OR = "\n  | "


def either(alternatives: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(alternatives))})"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def spelt(literal: str, slots: dict[str, str] | None = None, gaps: bool = True) -> str:
    """Word by word, because the lexer never goes back. Blank space is free where models vary in it."""
    parts, before = [], ""
    for spaced in words(literal):
        word = spaced.lstrip()
        varies = word[0] in "<{}[]" or before.endswith("|>") or (word == '"' and before in ("{", ",", ":"))
        if gaps and (varies or word != spaced):
            parts.append(GAP)
        if word in SLOTS and word not in (slots or {}):
            parts.append(f"/{ID_PATTERN if word == ID else _BARE_KEY}/")
        else:
            parts.append(quoted((slots or {}).get(word, word) if gaps else spaced))
        before = word
    return " ".join([*parts, *[GAP] * (gaps and literal[-1:].isspace())]) or '""'


def _pattern(literal: str, slots: dict[str, str]) -> str:
    parts = (slots.get(word, word) for word in map(str.lstrip, words(literal)))
    return f"{_SPACE}*".join(_BARE_KEY if each in SLOTS else _plain(each) for each in parts)


def _plain(text: str) -> str:
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]", lambda found: f"\\x{ord(found[0]):02x}", text)


class Grammar:
    def __init__(self, tight: bool = False) -> None:
        """`tight` leaves little room for blank space, which an unwilling model would fill."""
        self._lines = [r"SPACE: / |\n\n?/" if tight else f"SPACE: /{_SPACE}{{1,32}}/"]
        self._names: dict[object, str] = {}
        self._depth = 0

    def text(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines])

    def rule(self, body: str, lazy: bool = False) -> str:
        return self._named((body, lazy), lambda name: [f"{name}{'[lazy]' * lazy}: {body}"])

    def _named(self, key: object, lines: Callable[[str], list[str]], prefix: str = "rule") -> str:
        if key not in self._names:
            self._names[key] = name = f"{prefix}{len(self._names)}"
            self._depth += 1
            written = lines(name)
            self._depth -= 1
            self._lines += written
        return self._names[key]

    def _terminal(self, body: str) -> str:
        return self._named(body, lambda name: [f"{name}: {body}"], "TEXT")

    def value(self, schema: object, shapes: Shapes, notation: Notation) -> str:
        """One that shows its own type."""
        found = self._shapes(schema, shapes)
        return self._named(
            (_identity(found, shapes), notation),
            lambda name: [f"{name}: {either(self._shape(each, shapes, notation) for each in found)}"],
        )

    def _shapes(self, schema: object, shapes: Shapes) -> list[Schema]:
        return shapes.of(schema if self._depth < _DEEPEST else None)

    def _shape(self, shape: Schema, shapes: Shapes, notation: Notation) -> str:
        kind, inner = shape["type"], notation.inner or notation
        if kind in ("object", "array") and "enum" in shape:
            return self.rule(json_rule(shape))
        if kind == "object":
            return f'"{{" {self.members(shape, shapes, inner, spelt(inner.ends))}'
        if kind == "array":
            return f'"[" {self._items(shape, shapes, inner)} {GAP} "]"'
        if kind == "string":
            return either(self._string(shape, quote, notation) for quote in filter(None, notation.quotes))
        if "enum" in shape or kind in ("boolean", "null"):
            values = [
                json.dumps(each) for each in shape.get("enum", [None] if kind == "null" else [True, False])
            ]
            values += [KEYWORDS[each] for each in values if notation.python and each in KEYWORDS]
            return either(map(quoted, values))
        return self.rule(scalar_rule(shape))

    def _items(self, shape: Schema, shapes: Shapes, notation: Notation) -> str:
        def item(schema: object) -> str:
            return f"{GAP} {self.value(schema, shapes, notation)}"

        first, rest = shape.get("prefixItems"), shape.get("items")
        if isinstance(rest, list):  # a tuple, before draft 2020
            first, rest = rest, shape.get("additionalItems")
        if not first:
            return "" if rest is False else _repeated(item(rest), shape, '","')
        return ' "," '.join(map(item, first)) + (f' ("," {item(rest)})*' if rest else "")

    def _string(self, shape: Schema, quote: str, notation: Notation) -> str:
        if "enum" in shape:
            return either(quoted(_in_quotes(each, quote)) for each in shape["enum"])
        if quote == '"' and shape.keys() & SCALAR_KEYWORDS != {"type"}:
            return self.rule(scalar_rule(shape))
        if quote not in ESCAPING_QUOTES:
            return (
                f"{quoted(quote)} {self.rule(f'/{_text(shape)}{_pattern(closing_quote(quote), {})}/', True)}"
            )
        return self._terminal(f"/{_string_pattern(quote, notation, shape)}/")

    def members(
        self, shape: Schema, shapes: Shapes, notation: Notation, ends: str, closed: bool = False
    ) -> str:
        """Named values, each at most once, and `ends` when the required ones are there.

        A rule's parameter has a bit for each key that is used. `_key` is before a key, `_next` after a value,
        and `_ended` after a bare string that took `ends` with it.
        """
        required = dict.fromkeys(shape.get("required", ()), True)
        declared = {
            key: each for key, each in (required | shape.get("properties", {})).items() if each is not False
        }
        others = (shape.get("patternProperties") and True) or shape.get(
            "additionalProperties", not declared and not closed
        )
        if not declared and others is False:
            return ends
        needed, known = min(len(required), _TRACKED_KEYS), len(declared)
        complete = f"is_ones([0:{needed}])" if needed else "true"
        full = f"is_ones([0:{known}])" if others is False and known <= _TRACKED_KEYS else "not(true)"
        opens = f"{GAP} {spelt(notation.key_opens)}"

        def lines(name: str) -> list[str]:
            keys = [f"{ends} %if {full}"] * notation.bare
            for bit, (key, schema) in enumerate(declared.items()):
                written = either(quoted(_in_quotes(key, quote)) for quote in notation.key_quotes)
                then = f"set_bit({bit}) %if bit_clear({bit})" if bit < _TRACKED_KEYS else "_"
                keys += [
                    f"{written} {v} {name}_{at}::{then}"
                    for v, at in self._values(schema, shapes, notation, key, closed)
                ]
            if others is not False:
                written = either(self._other_key(declared, quote, notation) for quote in notation.key_quotes)
                keys += [
                    f"{written} {v} {name}_{at}::_" for v, at in self._values(others, shapes, notation, None)
                ]
            return [
                f"{name}: {opens} {name}_key::0x0" + f" | {ends}" * (not needed),
                f"{name}_key::_: {_OR.join(keys)}",
                f"{name}_next::_: {ends} %if {complete}",
                f"  | {spelt(notation.separator)} {opens} {name}_key::_ %if not({full})",
                f'{name}_ended::_: "" %if {complete}',
                f"  | {opens} {name}_key::_ %if not({complete})",
            ]

        return self._named((_identity(shape, shapes), notation, ends, closed), lines)

    def _other_key(self, declared: Iterable[str], quote: str, notation: Notation) -> str:
        pattern = _string_pattern(quote, notation, {}) if quote else _BARE_KEY
        taken = [quoted(_in_quotes(key, quote)) for key in declared]
        return self._terminal(f"/{pattern}/" + f" & ~{either(taken)}" * bool(taken))

    def _values(
        self, schema: object, shapes: Shapes, notation: Notation, key: str | None, is_argument: bool = False
    ) -> Iterator[tuple[str, str]]:
        """Each way to write what follows a key, and where among the members it ends."""
        found, slots = self._shapes(schema, shapes), {} if key is None else {KEY: key}
        texts = [each for each in found if notation.bare and each["type"] == "string" and "enum" not in each]
        closes = spelt(notation.value_closes, slots)
        for shape in texts[:1] if texts and not notation.type_words else found:  # bare text covers the rest
            slots[TYPE] = dict(notation.type_words).get(shape["type"], "")
            before = spelt(notation.key_closes.rstrip(), slots)
            if shape in texts:
                limits = shape if len(found) == 1 else {}
                yield from ((f"{before} {value}", at) for value, at in self._bare(limits, notation, slots))
            elif notation.bare and shape["type"] == "string":
                start, end = (f"{quoted(pad)}?" if pad else "" for pad in _pads(notation))
                exact = either(
                    " ".join(map(quoted, re.findall(r"(?s)\w+|.", each))) or '""' for each in shape["enum"]
                )
                closer = spelt(notation.value_closes.lstrip(), slots).removeprefix(GAP)
                yield f"{before} {start} {exact} {end} {closer}", "next"
            elif is_argument and notation == Notation() and _is_free_text(shape):
                yield f"{before} {GAP} {self._terminal(f'/{_ARGUMENT_STRING}/')}", "next"
            elif notation.item_key and shape["type"] == "object":
                yield f"{before} {self.members(shape, shapes, notation, closes)}", "next"
            elif notation.item_key and shape["type"] == "array":
                yield f"{before} {_repeated(self._item(shape, shapes, notation), shape)} {closes}", "next"
            else:
                yield f"{before} {GAP} {self.value(shape, shapes, notation)} {closes}", "next"

    def _item(self, shape: Schema, shapes: Shapes, notation: Notation) -> str:
        def lines(name: str) -> list[str]:
            values = self._values(item_of([shape]), shapes, notation, notation.item_key)
            opens = f"{spelt(notation.key_opens)} {quoted(notation.item_key)}"
            return [f"{name}: {opens} {either(value for value, _ in values)}"]

        return self._named((_identity(shape, shapes), notation, "item"), lines)

    def _bare(self, shape: Schema, notation: Notation, slots: dict[str, str]) -> Iterator[tuple[str, str]]:
        start, end = (f"({_plain(pad)})?" if pad else "" for pad in _pads(notation))
        quotes, closes = [each for each in notation.quotes if each], notation.value_closes
        unquoted = "".join(f" & ~/{_plain(each)}{_ANY}/" for each in quotes)
        endings = {notation.more: "key", notation.ends: "ended"} if notation.looks_ahead else {"": "next"}
        for follows, at in endings.items():
            pattern = f"{start}{_text(shape)}{end}{_pattern(closes + follows, slots)}"
            yield self.rule(self._terminal(f"/{pattern}/{unquoted}"), True), at
        for quote in quotes:
            pattern = f"{_plain(quote)}{_text(shape)}{_pattern(closing_quote(quote) + closes, slots)}"
            yield self.rule(f"/{pattern}/", True), "next"


def _identity(shape: object, shapes: Shapes) -> tuple[str, int]:
    text = json.dumps(shape)
    return text, id(shapes.root) * ("$ref" in text)


def _is_free_text(shape: Schema) -> bool:
    return shape["type"] == "string" and shape.keys() & {"enum", *SCALAR_KEYWORDS} == {"type"}


def _pads(notation: Notation) -> tuple[str, str]:
    before, after = notation.key_closes, notation.value_closes
    return before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]


def _limits(shape: Schema, keyword: str) -> tuple[int, int | None]:
    """Validation sees to those that are too large to count."""
    least, most = min(int(shape.get(f"min{keyword}", 0)), _LARGEST_COUNT), shape.get(f"max{keyword}")
    return least, int(most) if most is not None and least <= most <= _LARGEST_COUNT else None


def _count(least: int, most: int | None) -> str:
    return f"{{{least},{'' if most is None else most}}}"


def _text(shape: Schema) -> str:
    return f"(?s:.{_count(*_limits(shape, 'Length'))})"


def _string_pattern(quote: str, notation: Notation, shape: Schema) -> str:
    if not notation.python:
        return _JSON_STRING
    return rf"{quote}([^{quote}\\]|\\(?s:.)){_count(*_limits(shape, 'Length'))}{quote}"


def _in_quotes(text: str, quote: str) -> str:
    if quote not in ESCAPING_QUOTES:
        return quote + text + closing_quote(quote)
    return (
        quoted(text)
        if quote == '"'
        else "'" + quoted(text)[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
    )


def _repeated(item: str, shape: Schema, separator: str = "") -> str:
    least, most = _limits(shape, "Items")
    if most == 0:
        return ""
    more = "" if most == 1 else f"({separator} {item}){_count(max(least - 1, 0), most and most - 1)}"
    return f"({item} {more}){'?' * (not least)}"
