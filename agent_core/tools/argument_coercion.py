"""Converts a call's arguments to the types in the tool's schema, where their meaning is clear.

Nothing is guessed: a value that fits stays as it is, and so does one that cannot be made to fit.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from agent_core.common.messages import ModelToolCall

MAX_DEPTH_LEVELS = 16

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def coerce_call(call: ModelToolCall, schema: Mapping[str, Any]) -> ModelToolCall:
    """Return the call with its arguments converted. If none needs converting, its exact text is kept."""
    given = json.loads(call.arguments)
    if (text := json.dumps(coerced := coerce_value(given, schema))) == json.dumps(given):
        return call
    readable = json.dumps(coerced, ensure_ascii=False)
    return replace(call, arguments=readable if readable.isprintable() else text)


def coerce_value(value: Any, schema: object, depth: int = 0) -> Any:
    """Convert a value to a type that the schema allows, or return it unchanged."""
    if not isinstance(schema, Mapping) or depth > MAX_DEPTH_LEVELS:
        return value
    choices = list(_allowed_types(schema))
    for candidate in _interpretations(value):
        fitting = [choice for kind, choice in choices if kind is None or type(candidate) in _TYPES[kind]]
        if fitting:
            return _coerce_contents(candidate, fitting[0], depth) if len(fitting) == 1 else candidate
    lists = [choice for kind, choice in choices if kind == "array"]
    # Text that starts like a list but does not parse was meant as several items, so it is not wrapped.
    if len(lists) == 1 and value not in (None, "") and not str(value).lstrip().startswith("["):
        return _coerce_contents([value], lists[0], depth)
    return value


def describe_expected(schema: Mapping[str, Any]) -> str:
    """Describe the arguments that a tool expects, for a model that got them wrong."""
    fields, required = schema.get("properties", {}), schema.get("required", ())
    needed = json.dumps({name: _example(field) for name, field in fields.items() if name in required})
    optional = ", ".join(name for name in fields if name not in required)
    return f"{needed}, and optionally {optional}" if optional else needed


def _example(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return "..."
    if "enum" in schema:
        return "|".join(map(str, schema["enum"]))
    match schema.get("type"):
        case "array":
            return [_example(schema.get("items"))]
        case "object":
            return {name: _example(field) for name, field in schema.get("properties", {}).items()}
        case "integer" | "number":
            return 1
        case "boolean":
            return True
    return "..."


def _allowed_types(schema: Mapping[str, Any]) -> Iterator[tuple[str | None, Mapping[str, Any]]]:
    """Yield each type that the schema allows, with its part of the schema. None allows anything."""
    kinds, branches = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    if kinds is None and isinstance(branches, list):
        for branch in branches:
            yield from _allowed_types(branch if isinstance(branch, Mapping) else {})
    else:
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            yield (kind if isinstance(kind, str) and kind in _TYPES else None), schema


def _interpretations(value: Any) -> Iterator[Any]:
    """Yield the values that a value may stand for, the most likely first."""
    yield value
    if isinstance(value, str):
        if (word := value.strip().lower()) in _WORDS:
            yield _WORDS[word]
            return
        try:
            decoded = json.loads(value)
            json.dumps(decoded, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return
        yield decoded
    elif type(value) is float and value.is_integer():
        yield int(value)
    elif type(value) is int:  # but not a fraction, as 1.10 would come back as 1.1
        yield str(value)


def _coerce_contents(value: Any, schema: Mapping[str, Any], depth: int) -> Any:
    if isinstance(value, list):
        return [coerce_value(item, schema.get("items"), depth + 1) for item in value]
    if isinstance(value, dict):
        fields, required = schema.get("properties"), schema.get("required")
        fields, others = fields if isinstance(fields, Mapping) else {}, schema.get("additionalProperties")
        if len(value) == 1 and isinstance(required, list) and required and not value.keys() & fields.keys():
            [(name, inner)] = value.items()
            inner = coerce_value(inner, {"type": "object"})
            if name in ("arguments", "parameters") and isinstance(inner, dict):  # wrapped twice
                value = inner
        return {name: coerce_value(item, fields.get(name, others), depth + 1) for name, item in value.items()}
    if isinstance(value, str) and isinstance(words := schema.get("enum"), list) and value not in words:
        alike = [word for word in words if isinstance(word, str) and word.lower() == value.strip().lower()]
        return alike[0] if len(alike) == 1 else value
    return value
