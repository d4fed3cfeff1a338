"""llguidance's own rules for JSON, given only as much of a schema as it can enforce."""

import json
from functools import lru_cache

from outrider.prompting.schemas import Schema, with_parts, without

UNSATISFIABLE = "Unsatisfiable"  # in llguidance's error for a schema that no value meets

# One way to space a value: the punctuation is then forced, and no model can write blanks for ever.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_OPTIONS = _SPACING | {"lenient": True, "json_allow_general_unicode_escapes": True}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAY_FAIL = {"string": ("pattern",), "object": ("patternProperties",), "number": (*_BOUNDS, "multipleOf")}
SCALAR_KEYWORDS = {"type", "pattern", "format", "minLength", "maxLength", "multipleOf", *_BOUNDS}


def json_rule(schema: Schema) -> str:
    """Keys come in the schema's order."""
    return f"%json {_with_options(schema)}"


def scalar_rule(shape: Schema) -> str:
    schema = {key: shape[key] for key in sorted(SCALAR_KEYWORDS & shape.keys())}
    return json_rule({"type": shape["type"]} if _error(_with_options(schema)) else schema)


def _with_options(schema: Schema) -> str:
    return json.dumps(_enforceable(schema) | {"x-guidance": _OPTIONS})


def _enforceable(schema: Schema) -> Schema:
    schema = _inclusive(_inclusive(schema, "Minimum", "Maximum", 1), "Maximum", "Minimum", -1)
    for name, keywords in _MAY_FAIL.items():
        if given := {key: schema[key] for key in keywords if key in schema}:
            if name == "object":
                given = {"patternProperties": dict.fromkeys(schema["patternProperties"], True)}
            kind = "integer" if name == "number" and "integer" in schema.get("type", ()) else name
            if (error := _error(json.dumps(given | {"type": kind}))) and UNSATISFIABLE not in error:
                schema = without(schema, *keywords, *["additionalProperties"] * (name == "object"))
    return with_parts(without(schema, "$schema"), _enforceable)


def _inclusive(schema: Schema, side: str, other: str, sign: int) -> Schema:
    """llguidance allows an excluded whole bound when the other bound is less than 1 away."""
    bound, far = schema.get(f"exclusive{side}"), schema.get(other.lower(), schema.get(f"exclusive{other}"))
    if bound is None or far is None or isinstance(bound, bool) or not 1e-9 < sign * (far - bound) < 1:
        return schema
    return without(schema, f"exclusive{side}") | {side.lower(): bound + sign * 1e-9}


@lru_cache(maxsize=4096)
def _error(schema: str) -> str:
    from llguidance import LLMatcher

    return LLMatcher.validate_grammar(LLMatcher.grammar_from_lark(f"start: %json {schema}"))
