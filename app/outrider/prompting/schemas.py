"""JSON schemas as clients send them: their limits, their references, and what a value lacks to meet one."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from outrider.errors import InputError

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Schema = dict[str, Any]

MAX_SCHEMA_BYTES = 64 * 1024
MAX_SCHEMA_DEPTH = 64
_MOST_INLINED = 500  # references: each may hold two more, and so on
_DEFINITIONS = ("$defs", "definitions")
_TYPE_NAMES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPE_NAMES |= {"list": "array", "dict": "object"}
_BY_NAME = frozenset({*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas"})
_ONE_OR_MANY = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
)


def nests_deeper(value: dict[str, Any], depth: int) -> bool:
    level: list[Any] = [value]
    for _ in range(depth):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for values in inside for inner in values if isinstance(inner, dict | list)]
    return bool(level)


def check_schema(schema: Schema, place: str) -> None:
    if nests_deeper(schema, MAX_SCHEMA_DEPTH):
        raise InputError(f"The schema in {place} nests more than {MAX_SCHEMA_DEPTH} deep.")
    size = len(json.dumps(schema, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
    if size > MAX_SCHEMA_BYTES:
        raise InputError(f"The schema in {place} has {size:,} bytes; the limit is {MAX_SCHEMA_BYTES:,}.")


def check_reply_schema(schema: Schema) -> None:
    check_schema(schema, "the request")
    try:
        _validator(json.dumps(schema))
    except ValueError as error:
        raise InputError(f"The JSON schema cannot be used: {_reason(error)}.") from None


def respelt(schema: Schema) -> Schema:
    """With OpenAPI's `nullable`, and Python's and Gemini's names for types, as JSON Schema has them."""
    schema = with_parts(schema, respelt)
    if isinstance(name := schema.get("type"), str):
        name = schema["type"] = _TYPE_NAMES.get(name.lower(), name.lower())
    if schema.get("nullable") is True:
        del schema["nullable"]
        if isinstance(name, str):
            schema["type"] = [name]
        for key, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
            if isinstance(choices := schema.get(key), list) and null not in choices:
                schema[key] = [*choices, null]
    return schema


def mended(schema: Schema, place: str) -> Schema:
    """Without the keywords that make no sense. One sloppy tool among an agent's many must not stop it."""

    def without_dangling(part: Schema) -> Schema:
        dangling = "$ref" in part and referred(part["$ref"], schema) is None
        return with_parts(without(part, "$ref") if dangling else part, without_dangling)

    check_schema(schema, place)
    sound: Schema = json.loads(json.dumps(without_dangling(without(schema, "$id"))))
    while True:
        try:
            _validator(json.dumps(sound))
            return sound
        except ValueError as error:
            path = getattr(error, "instance_path", None) or ["$schema"]
            holder: Any = sound
            try:
                for step in path[:-1]:
                    holder = holder[step if isinstance(holder, list) else str(step)]
                del holder[path[-1] if isinstance(holder, list) else str(path[-1])]
            except (LookupError, TypeError):
                raise InputError(f"The schema in {place} cannot be used: {_reason(error)}.") from None


def miss(text: str, schema: Schema) -> str:
    """Why this JSON does not meet the schema. Empty if it does."""
    try:
        _validator(json.dumps(schema)).validate(json.loads(text))
    except (ValueError, RecursionError) as error:
        return _reason(error)
    return ""


@lru_cache(maxsize=1024)
def _validator(text: str) -> "Validator":
    import jsonschema_rs  # takes a tenth of a second

    schema = json.loads(text)
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)
    except ValueError as error:
        if "items" not in getattr(error, "instance_path", ())[-1:]:
            raise
        return jsonschema_rs.Draft7Validator(schema, validate_formats=False, offline=True)  # a tuple


def _reason(error: Exception) -> str:
    said = str(getattr(error, "message", error))
    said = said if len(said) < 300 else f"{said[:100]}…{said[-200:]}"
    path = "/".join(map(str, getattr(error, "instance_path", ())))
    return f"{said} (at /{path[:100]})" if path else said


def without(schema: Schema, *keywords: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keywords}


def with_parts(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """With `change` applied to each schema directly inside it."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        return change(value) if isinstance(value, dict) else value

    result = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            result[key] = {name: changed(each) for name, each in value.items()}
        elif key in _ONE_OR_MANY:
            result[key] = changed(value)
    return result


def referred(reference: object, root: Schema) -> Schema | None:
    """What a pointer into the schema itself leads to. Nothing is ever fetched."""
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    found: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, TypeError, ValueError):
        return None
    return found if isinstance(found, dict) else None


def inlined(root: Schema) -> Schema:
    """With references written out, because many templates do not show them. One within itself stays."""
    written = kept = 0

    def inline(schema: Schema, within: tuple[str, ...]) -> Schema:
        nonlocal written, kept
        if isinstance(parts := schema.get("allOf"), list) and len(parts) == 1 and isinstance(parts[0], dict):
            schema = parts[0] | without(schema, "allOf")  # how Pydantic 1 describes a reference
        if (target := referred(reference := schema.get("$ref", ""), root)) is not None:
            if reference not in within and written < _MOST_INLINED and len(within) < MAX_SCHEMA_DEPTH // 4:
                written += 1
                return inline(target | without(schema, "$ref"), (*within, reference))
            kept += 1
        return with_parts(without(schema, *_DEFINITIONS), lambda part: inline(part, within))

    result = inline(root, ("#",))
    return result | {key: root[key] for key in _DEFINITIONS if kept and key in root}


def undescribed(schema: Schema) -> Schema:
    """It allows the same values, in fewer tokens."""
    return with_parts(without(schema, "description", "title", "examples"), undescribed)


def with_nullable(schema: Schema) -> Schema:
    """An optional value as OpenAPI writes it, for templates that cannot show a choice of types."""
    match schema.get("anyOf"):
        case [dict(value), {"type": "null"}] | [{"type": "null"}, dict(value)]:
            schema = value | without(schema, "anyOf") | {"nullable": True}
    if isinstance(types := schema.get("type"), list) and len(types) > 1 and "null" in types:
        others = [each for each in types if each != "null"]
        schema = schema | {"type": others if len(others) > 1 else others[0], "nullable": True}
    return with_parts(schema, with_nullable)
