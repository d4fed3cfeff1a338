"""The grammars of whole answers: a run of calls, or a reply in JSON."""

from outrider.prompting.calls.format import Calls, Notation
from outrider.prompting.calls.literals import NAME, words
from outrider.prompting.json_rules import json_rule
from outrider.prompting.lark import GAP, Grammar, either, quoted, spelt
from outrider.prompting.schemas import Schema
from outrider.prompting.shapes import Shapes

_CLOSING_WORDS = 4  # it is enough that a model can begin to close: then only its end is left


def calls_grammar(calls: Calls) -> str:
    grammar = Grammar(tight=calls.required)
    return grammar.text(_calls(calls, grammar))


def reply_grammar(schema: Schema, calls: Calls | None, spaced: bool, loose: bool) -> str:
    """`loose` takes any spacing and any order of keys, but enforces less of the schema."""
    grammar = Grammar()
    value = grammar.value(schema, Shapes(schema), Notation()) if loose else grammar.rule(json_rule(schema))
    answers = either([value, _calls(calls, grammar)] if calls else [value])
    return grammar.text(f"{GAP} {answers}" if spaced or loose else answers)


def _calls(calls: Calls, grammar: Grammar) -> str:
    """From the first opening to the end of the answer."""
    form, notation, each_tool = calls.format, calls.format.arguments, []
    for tool in calls.tools:
        shapes, ends = Shapes(tool.parameters), spelt(notation.ends)
        objects = [each for each in shapes.of(tool.parameters) if each["type"] == "object"] or [{}]
        arguments = either(grammar.members(each, shapes, notation, ends, closed=True) for each in objects)
        heading = grammar.rule(either(spelt(each, {NAME: tool.name}) for each in form.headings))
        each_tool.append(f"{quoted(tool.name)} {heading} {arguments}")
    call = grammar.rule(f"{either(each_tool)} {either(map(spelt, form.tails))}")
    if calls.required:  # a model that would rather not call is left no choice of tokens
        first = form.openings[0]
        opening = f"{spelt(first.trigger, gaps=False)} {spelt(first.text.removeprefix(first.trigger))}"
    else:
        opening = either(spelt(each.text) for each in form.openings)
    more = f"({either(map(spelt, form.betweens))} {call})*" if form.betweens else ""
    closing = ""
    for word in reversed(words(form.closing)[:_CLOSING_WORDS]):
        closing = f"({GAP} {spelt(word.lstrip()).removeprefix(GAP)} {closing})?"
    return f"{opening} {call} {more} {closing}"
