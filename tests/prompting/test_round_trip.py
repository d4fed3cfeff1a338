"""What a template writes, its grammar allows and its reader gives back. What the grammar allows is a call."""

import json
import random
from datetime import datetime

import numpy as np
import pytest

from outrider.prompting.calls.format import ESCAPING_QUOTES
from outrider.prompting.calls.learning import QUESTION, RESULT, answer_in
from outrider.prompting.calls.literals import match, words
from outrider.prompting.calls.usage import offered
from outrider.prompting.deltas import CallArguments, CallStart
from outrider.prompting.dialect import Dialect
from outrider.prompting.grammars import calls_grammar
from outrider.prompting.message import Message, Prompt, Tool, ToolCall
from outrider.prompting.reader import AnswerReader
from outrider.prompting.schemas import miss, respelt
from outrider.prompting.template import ChatTemplate
from outrider.runtime.grammar import matcher_after
from outrider.runtime.vocabulary import Vocabulary
from tests.support.runtime import opened
from tests.support.templates import OWN, REAL, REAL_MARKS
from tests.support.tiny import FIRST_BYTE

ROUNDS = 4
PLAIN = [
    "3.10",
    "true",
    "12",
    "a b",
    " ",
    "é",
    "😀",
    "{",
    "[1]",
    "<b>",
    "&",
    ",",
    "</parameter> x",
    "</arg_value>.",
]
AWKWARD = ['"', "'", "\\", "\n", "\t", "\\n"]
KEYS = ["path", "path_2", "text", "name", "type", "items", "dry-run", "größe"]


class Drawing:
    """Random schemas, each with a value. A template that loses something is not given it."""

    def __init__(self, seed, notation, escapes):
        self.chance, self.definitions, self.notation = random.Random(seed), {}, notation
        self.pieces, self.keys = PLAIN + AWKWARD * escapes, KEYS[: -1 if seed.startswith("Reka") else None]

    def text(self):
        return "".join(self.chance.choices(self.pieces, k=self.chance.randrange(4)))

    def object(self, depth):
        drawn = {key: self.any(depth) for key in self.chance.sample(self.keys, self.chance.randrange(4))}
        given = self.chance.sample([*drawn], self.chance.randint(len(drawn) // 2, len(drawn)))
        schema = {"type": "object", "properties": {key: each[0] for key, each in drawn.items()}}
        return schema | {"required": given[::2]}, {key: drawn[key][1] for key in given}

    def any(self, depth):
        chance = self.chance
        match chance.randrange(10 if depth < 2 else 6):
            case 0 | 1:
                return {"type": "string", "maxLength": 50}, self.text()
            case 2:
                return {"type": "integer", "minimum": -99, "maximum": 99}, chance.randint(-99, 99)
            case 3:
                return chance.choice(
                    [({"type": "boolean"}, chance.random() < 0.5), ({"type": "number"}, -2.5)]
                )
            case 4:
                return {"enum": ["3.10", "none", "a b"]}, chance.choice(["3.10", "none", "a b"])
            case 5:
                value = chance.choice([7] if self.notation.item_key else [7, None])
                return {"anyOf": [{"type": "integer"}, {"type": "null"}]}, value
            case 6 if not self.notation.item_key:
                pair = [{"type": "boolean"}, {"type": "integer", "maximum": 2**63}]
                return {"type": "array", "prefixItems": pair, "maxItems": 2**53}, [True, 5]
            case 6 | 7:
                schema, value = self.any(depth + 1)
                return {"type": "array", "items": schema, "maxItems": 2}, [value] * chance.randrange(3)
            case 8:
                return self.object(depth + 1)
        schema, value = self.any(depth + 1)
        self.definitions[name := f"Part{len(self.definitions)}"] = schema
        return {"$ref": f"#/$defs/{name}"}, value


@pytest.fixture(scope="module")
def vocabulary(tiny_main):
    with opened(tiny_main) as model:
        yield Vocabulary(model.handle)


def streamed(text, dialect, calls, size):
    reader = AnswerReader(dialect.answer_format, False, calls)
    deltas = [each for at in range(0, len(text), size) for each in reader.feed(text[at : at + size])]
    sent = []
    for delta in deltas + reader.finish():
        if isinstance(delta, CallStart):
            sent.append([delta.name, ""])
        elif isinstance(delta, CallArguments):
            sent[-1][1] += delta.text
    assert sent == [[each.name, each.arguments] for each in reader.tool_calls], (text, reader.fault)
    assert not reader.reply.strip(), text
    return [(name, json.loads(arguments)) for name, arguments in sent]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": ["string", "number"]}, "3.10"),
        ({"type": ["string", "number"]}, 3.0),
        ({"type": "STRING"}, "12"),
        ({"type": "list", "items": {"type": "int", "nullable": True}}, [1, None]),
        ({"type": "string", "enum": ["a"], "nullable": True}, None),
    ],
)
def test_a_value_with_no_quotes_keeps_its_type_however_that_is_spelt(schema, value):
    dialect = Dialect(ChatTemplate(OWN["tags"], "", "</s>"), ())
    prompt = Prompt((), tools=(Tool("get_it", "", respelt({"properties": {"x": schema}})),))
    use, tools, made = dialect.tool_use({}), offered(prompt), [("get_it", {"x": value})]
    assert streamed(written(use, tools, made), dialect, use.calls(prompt, tools), 1) == made


def written(use, tools, made):
    calls = tuple(ToolCall(name, json.dumps(each), f"call0000{n}") for n, (name, each) in enumerate(made))
    results = [Message("tool", RESULT, tool_call_id=each.id) for each in calls]
    turns = [Message("user", QUESTION), Message("assistant", "", tool_calls=calls), *results]
    shown = use.shown(tools)
    text = answer_in(use.template.render(use.history(turns, shown), {}, datetime.now(), shown))
    name = text.index(made[0][0])
    starts = (
        at for at in range(name + 1) for o in use.format.openings if match(o.text, text, at, {}) == name
    )
    closing = words(use.format.closing)[0].strip()
    return text[next(starts) : text.rindex(closing) + len(closing)].lstrip()


def walk(matcher, vocabulary, chance):
    """Tokens as a model with no mind would pick them, but for a taste for marks that close things."""
    text = b""
    while True:
        allowed = np.flatnonzero(
            np.unpackbits(np.frombuffer(matcher.compute_bitmask(), np.uint8), bitorder="little")
        )
        assert not matcher.get_error(), text
        pieces = {int(each): vocabulary.piece(int(each)) for each in allowed}
        weights = [30 if each in b"\"'<]}),\n" else 1 for each in pieces.values()]
        (token,) = chance.choices([*pieces], weights)
        if token in vocabulary.end_tokens:
            return text.decode()
        assert matcher.consume_token(token) and len(text) < 20_000
        text += pieces[token]


def test_a_quote_that_a_model_forgot_to_escape_does_not_cut_a_file_short(vocabulary):
    dialect, code = (
        Dialect(ChatTemplate(OWN["hermes"], "", ""), ()),
        'open(newline="") if row["a"] == "b" else ""',
    )
    prompt = Prompt((), tools=(Tool("save", "", {"properties": {"text": {"type": "string"}}}),))
    calls = dialect.tool_use({}).calls(prompt, offered(prompt))
    text = '<tool_call>{"name": "save", "arguments": {"text": "' + code + '" }}</tool_call>'
    assert matcher_after(text.encode(), calls_grammar(calls), vocabulary).is_accepting()
    assert streamed(text, dialect, calls, 1) == [("save", {"text": code})]


@pytest.mark.parametrize("name", [*OWN, *(pytest.param(each, marks=REAL_MARKS) for each in REAL)])
def test_calls_come_back_equal(name, vocabulary):
    dialect = Dialect(ChatTemplate((OWN | REAL)[name], "", "</s>"), {"<tool_call>"})
    use, notation = dialect.tool_use({}), dialect.tool_use({}).format.arguments
    escapes = notation.quotes[0] not in ESCAPING_QUOTES or not name.startswith(("LFM2.5-8B", "LFM2.5-VL"))
    for seed in range(ROUNDS):
        drawing = Drawing(f"{name}{seed}", notation, escapes)
        drawn = {each: drawing.object(0) for each in ("get_it", "get_it_all")}
        defined = {"$defs": drawing.definitions}
        prompt = Prompt((), tools=tuple(Tool(key, "Gets", each[0] | defined) for key, each in drawn.items()))
        tools = offered(prompt)
        calls = use.calls(prompt, tools)
        made = [(key, each[1]) for key, each in drawn.items()][:: drawing.chance.choice([1, -1])]
        made = made if use.format.betweens else made[:1]
        text = written(use, tools, made)
        assert streamed(text, dialect, calls, 1) == streamed(text, dialect, calls, len(text)) == made, text

        matcher = matcher_after(b"", calls_grammar(calls), vocabulary)
        tokens = [FIRST_BYTE + each for each in text.encode()]
        allowed = b"".join(map(vocabulary.piece, tokens[: matcher.try_consume_tokens(tokens)])).decode(
            errors="ignore"
        )
        reader = AnswerReader(dialect.answer_format, False, calls)
        reader.feed(allowed)
        reader.finish(cut=True)
        assert len(reader.tool_calls) == len(made), (allowed, text)

    text = walk(matcher_after(b"", calls_grammar(calls), vocabulary), vocabulary, drawing.chance)
    found = streamed(text, dialect, calls, 3)
    assert found and not any(miss(json.dumps(value), drawn[key][0] | defined) for key, value in found)
