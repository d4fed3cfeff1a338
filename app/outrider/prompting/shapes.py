"""What a schema lets a value be, as a list of shapes: schemas with one type and no logic.

A shape may allow more than its schema does. Validation has the last word.
"""

import json
from itertools import product
from typing import Any

from outrider.prompting.schemas import Schema, referred, without

_TYPES: dict[type, str] = {
    str: "string",
    float: "number",
    int: "integer",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
_MOST_SHAPES = 64


class Shapes:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self._referred: dict[str, list[Schema]] = {}

    def of(self, schema: object) -> list[Schema]:
        shapes = [shape for each in self._alternatives(schema) for shape in _by_type(each)]
        return shapes or _by_type({})

    def _alternatives(self, schema: object) -> list[Schema]:
        if not isinstance(schema, dict):
            return [{}]
        groups = [self._alternatives(each) for each in schema.get("allOf", ())]
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                groups.append([one for each in schema[keyword] for one in self._alternatives(each)])
        if reference := schema.get("$ref"):
            if reference not in self._referred:
                self._referred[reference] = [{}]  # in case it leads back to itself
                self._referred[reference] = self._alternatives(referred(reference, self.root))
            groups.append(self._referred[reference])
        found = [without(schema, "allOf", "anyOf", "oneOf", "$ref")]
        for group in groups:
            if len(found) * len(group) <= _MOST_SHAPES:
                found = [_both(*pair) for pair in product(found, group)]
        return found


def property_of(shapes: list[Schema], key: str) -> Schema:
    objects = [each for each in shapes if each["type"] == "object"]
    named = [each["properties"][key] for each in objects if key in each.get("properties", ())]
    return {"anyOf": named or [each.get("additionalProperties") for each in objects]}


def item_of(shapes: list[Schema]) -> Schema:
    found: list[Any] = []
    for shape in shapes:
        if shape["type"] == "array":
            items, first = shape.get("items"), shape.get("prefixItems", [])
            found += items if isinstance(items, list) else [*first, items] if items or not first else first
    return {"anyOf": found}


def _both(one: Schema, other: Schema) -> Schema:
    both = other | one
    if "properties" in one and "properties" in other:
        both["properties"] = one["properties"] | other["properties"]
        for key in one["properties"].keys() & other["properties"].keys():
            both["properties"][key] = {"allOf": [one["properties"][key], other["properties"][key]]}
    if "required" in both:
        both["required"] = [*one.get("required", ()), *other.get("required", ())]
    if "type" in one and "type" in other:
        both["type"] = [each for each in _types(one) if each in _types(other)] or other["type"]
    return both


def _types(schema: Schema) -> list[str]:
    named = schema.get("type") or ("object" if "properties" in schema else "items" in schema and "array")
    return (
        [named]
        if isinstance(named, str)
        else named or [each for each in _TYPES.values() if each != "integer"]
    )


def _by_type(schema: Schema) -> list[Schema]:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if values is None:
        return [schema | {"type": each} for each in _types(schema)]
    by_type: dict[str, dict[str, Any]] = {}
    for value in values:
        by_type.setdefault(_TYPES[type(value)], {})[json.dumps(value)] = value
    return [{"type": name, "enum": list(found.values())} for name, found in by_type.items()]
