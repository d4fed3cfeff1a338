"""Reads values in a notation as they stream, and writes them as JSON."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from outrider.prompting.calls.format import ESCAPING_QUOTES, Notation, closing_quote
from outrider.prompting.calls.literals import KEY, TYPE, Cursor, MalformedError, Reading, words
from outrider.prompting.schemas import Schema
from outrider.prompting.shapes import Shapes, item_of, property_of

Write = Callable[[str], None]

KEYWORDS = {"true": "True", "false": "False", "null": "None"}  # JSON's, and Python's
_ATOM = re.compile(r"[\w.+-]*")
_SPACES = re.compile(" *")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_ENDS_IN_ZERO = re.compile(r"[0-9]+\.[0-9]+0")
_HEX = "[0-9a-fA-F]"
_JSON_ESCAPE = re.compile(rf'\\(?:u[dD][89abAB]{_HEX}{{2}}\\u{_HEX}{{4}}|u{_HEX}{{4}}|["\\/bfnrt])')
_PYTHON_ESCAPE = re.compile(rf"\\(?:x({_HEX}{{2}})|U(000{_HEX}{{5}}))")
_UNFINISHED_ESCAPE = re.compile(
    rf"\\(?:u[dD][89abAB]{_HEX}{{2}}(?:\\(?:u{_HEX}{{0,3}})?)?|u{_HEX}{{0,3}}|x{_HEX}?|U{_HEX}{{0,7}})?\Z"
)
_LONGEST_KEYWORD = 8  # with some blank space


class Values:
    def __init__(self, cursor: Cursor, shapes: Shapes, write: Write) -> None:
        self._cursor, self._shapes, self._write = cursor, shapes, write

    def members(self, notation: Notation, shapes: list[Schema], ends: str = "") -> Reading[None]:
        """Named values and what ends them. The braces are the caller's to write."""
        cursor, seen, ends = self._cursor, set[str](), ends or notation.ends
        objects = [each for each in shapes if each["type"] == "object"]
        declared = {key for each in objects for key in each.get("properties", ())}
        while True:
            if (yield from cursor.take(ends)):
                # A model may end a bare string and the call in one go. The grammar then asks for the rest.
                whole = any(seen.issuperset(each.get("required", ())) for each in objects)
                if whole or not notation.bare or not (yield from cursor.take(notation.key_opens)):
                    return
            else:
                yield from cursor.expect(notation.more if seen else notation.key_opens)
                if seen and notation.bare and (yield from cursor.take(ends)):  # there was no key left
                    return
            if (key := (yield from self._key(notation, declared))) in seen:
                raise MalformedError(f"'{key}' is given twice")
            self._write(", " * bool(seen) + json.dumps(key, ensure_ascii=False) + ": ")
            seen.add(key)
            yield from self._named_value(notation, key, self._shapes.of(property_of(shapes, key)))

    def _key(self, notation: Notation, declared: set[str]) -> Reading[str]:
        cursor = self._cursor
        yield from cursor.skip_space()
        for quote in (*notation.quotes, "'") * any(notation.key_quotes):
            if (yield from cursor.take_exactly(quote)):
                pieces: list[str] = []
                yield from Values(cursor, self._shapes, pieces.append)._string(quote)
                return str(json.loads("".join(pieces)))
        key = yield from cursor.fill(KEY, declared, [notation.key_closes])
        if key is None:
            stop = re.escape(words(notation.key_closes)[0].lstrip()[0])
            key = (yield from cursor.run(re.compile(f"[^{stop}<>{{}}\n]{{0,200}}"))).strip()
        if not key:
            raise MalformedError("a key is missing")
        return key

    def _named_value(self, notation: Notation, key: str, shapes: list[Schema]) -> Reading[None]:
        cursor, types = self._cursor, {each["type"] for each in shapes}
        cursor.slots[KEY] = key
        if notation.type_words:
            is_text = (yield from cursor.ahead(_typed(notation, "string"))) >= 0
            types = {"string"} if is_text else types - {"string"}
        yield from cursor.expect(notation.key_closes)
        if notation.item_key and types & {"array", "object"}:
            is_empty = (yield from cursor.ahead(notation.value_closes)) >= 0
            if "string" not in types if is_empty else (yield from cursor.ahead(notation.key_opens)) >= 0:
                return (yield from self._nested(notation, key, shapes, types))
        if notation.bare and "string" in types:
            return (yield from self._bare(notation, types))
        yield from cursor.skip_space()
        if notation == Notation() and (yield from cursor.take_exactly('"')):
            return (yield from self._forgiving_string())
        yield from self._value(notation)
        if (
            not (yield from cursor.take(notation.value_closes))
            and (yield from cursor.ahead(notation.ends)) < 0
        ):
            raise MalformedError(f"the value of '{key}' is not closed")

    def _nested(self, notation: Notation, key: str, shapes: list[Schema], types: set[str]) -> Reading[None]:
        cursor, ends = self._cursor, notation.value_closes.replace(KEY, key)
        item = notation.key_opens + notation.item_key
        is_item = (yield from cursor.ahead(item + notation.key_closes)) >= 0
        if "object" in types and not (is_item and "array" in types):
            self._write("{")
            yield from self.members(notation, shapes, ends)
            return self._write("}")
        self._write("[")
        separator = ""
        while not (yield from cursor.take(ends)):
            yield from cursor.expect(item)
            self._write(separator)
            yield from self._named_value(notation, notation.item_key, self._shapes.of(item_of(shapes)))
            separator = ", "
        self._write("]")

    def _bare(self, notation: Notation, types: set[str]) -> Reading[None]:
        """Text with no quotes, unless it is a value of another type that is allowed."""
        cursor, closes = self._cursor, notation.value_closes
        yield from cursor.take_exactly(notation.key_closes[len(notation.key_closes.rstrip()) :])
        for quote in filter(None, notation.quotes):
            if (yield from cursor.take_exactly(quote)):
                return (yield from self._string(quote, closes))
        held: list[str] | None = []

        def add(text: str) -> None:
            nonlocal held
            if not text:
                return
            if held is not None:
                held.append(text)
                if not types <= {"string", "null", "boolean"}:
                    return
                if len(types) > 1 and sum(map(len, held)) <= _LONGEST_KEYWORD:
                    return
                text, held = "".join(held), None
                self._write('"')
            self._write(_escaped(text))

        follows = (notation.more, notation.ends) if notation.looks_ahead else ("",)
        yield from self._until(closes, follows, add)
        self._write('"' if held is None else self._typed_or_text("".join(held), notation, types))

    def _typed_or_text(self, text: str, notation: Notation, types: set[str]) -> str:
        cursor, pieces = Cursor(), list[str]()
        cursor.add(text.rstrip())
        cursor.final = True
        with suppress(MalformedError, RecursionError):
            list(Values(cursor, self._shapes, pieces.append)._value(notation))
            first = (value := "".join(pieces))[0]
            kind = {"{": "object", "[": "array", "n": "null", "t": "boolean", "f": "boolean"}.get(first)
            kinds = {kind or "number", "integer" if value.lstrip("-").isdigit() else None}
            loses_a_zero = _ENDS_IN_ZERO.fullmatch(value)  # the version 3.10 is not the number 3.1
            if cursor.at == len(cursor.text) and first != '"' and kinds & types and not loses_a_zero:
                return value
        return f'"{_escaped(text)}"'

    def _until(self, closes: str, follows: tuple[str, ...], add: Write) -> Reading[None]:
        """Text up to the first `closes` that has one of `follows` after it."""
        cursor, first = self._cursor, words(closes)[0]
        mark, pad = first.lstrip()[0], first[: -len(first.lstrip())]
        skip = 0  # so much of the unread text holds no end
        while True:
            found = cursor.text.find(mark, cursor.at + skip)
            end = found if found >= 0 else len(cursor.text)
            before = cursor.text[cursor.at : end]
            text = before.removesuffix(pad) if found >= 0 else before[: len(before) - _overlap(before, pad)]
            add(text)
            cursor.at, skip = cursor.at + len(text), len(before) - len(text)
            if found < 0:
                yield from cursor.wait()
                continue
            for each in follows:
                if (yield from cursor.ahead(closes + each, skip)) >= 0:
                    return (yield from cursor.expect(closes))
            skip += 1

    def _value(self, notation: Notation) -> Reading[None]:
        """One that shows its own type."""
        cursor, inner = self._cursor, notation.inner or notation
        yield from cursor.skip_space()
        for quote in inner.quotes:
            if (yield from cursor.take_exactly(quote)):
                return (yield from self._string(quote))
        if (yield from cursor.take("{")):
            self._write("{")
            yield from self.members(inner, [{"type": "object"}])
            self._write("}")
        elif (yield from cursor.take("[")):
            self._write("[")
            more = not (yield from cursor.take("]"))
            while more:
                yield from self._value(inner)
                if more := (yield from cursor.take(",")):
                    self._write(", ")
                else:
                    yield from cursor.expect("]")
            self._write("]")
        else:
            atom = yield from cursor.run(_ATOM)
            keyword = next((each for each in KEYWORDS if atom in (each, KEYWORDS[each])), None)
            if not keyword and not _NUMBER.fullmatch(atom):
                raise MalformedError(f"'{atom[:50]}' is no value")
            self._write(keyword or atom)

    def _string(self, quote: str, closes: str = "") -> Reading[None]:
        self._write('"')
        if quote in ESCAPING_QUOTES:
            yield from self._escaping(quote)
        else:
            yield from self._until(
                closing_quote(quote) + closes, ("",), lambda text: self._write(_escaped(text))
            )
        self._write('"')

    def _forgiving_string(self) -> Reading[None]:
        """A quote is text unless a comma, a brace or a new line follows it."""
        cursor = self._cursor
        self._write('"')
        while True:
            yield from self._escaping('"')
            spaces = yield from cursor.run(_SPACES)
            if cursor.text[cursor.at : cursor.at + 1] in ",}\t\r\n":
                return self._write('"')
            self._write(f'\\"{spaces}')

    def _escaping(self, quote: str) -> Reading[None]:
        cursor, special = self._cursor, re.compile(rf"[\\{quote}]|\Z")
        while found := special.search(cursor.text, cursor.at):
            self._write(_escaped(cursor.text[cursor.at : found.start()]))
            cursor.at = found.start()
            if found[0] == quote:
                cursor.at += 1
                return
            if not found[0] or _UNFINISHED_ESCAPE.match(cursor.text, cursor.at):
                yield from cursor.wait()
            elif escape := _JSON_ESCAPE.match(cursor.text, cursor.at):
                self._write(escape[0])
                cursor.at = escape.end()
            elif escape := _PYTHON_ESCAPE.match(cursor.text, cursor.at):
                self._write(_escaped(chr(int(escape[1] or escape[2], 16))))
                cursor.at = escape.end()
            else:  # as in Python, the backslash stays unless it is for a quote
                self._write("'" if (is_quote := cursor.text[cursor.at + 1] == "'") else "\\\\")
                cursor.at += 1 + is_quote


def _typed(notation: Notation, name: str) -> str:
    return notation.key_closes.replace(TYPE, dict(notation.type_words)[name])


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _overlap(text: str, pad: str) -> int:
    return next((size for size in range(len(pad), 0, -1) if text.endswith(pad[:size])), 0)
