"""Turns a tool's JSON Schema into the plain subset that every provider takes.

What is dropped only loosens the schema. The server still checks each call against its own.
"""

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_NODES = 5_000  # with references expanded
MAX_DEPTH = 32
TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


class SchemaError(Exception):
    """A tool's schema cannot be used. The message is a clause that says why."""


def adapt(schema: object) -> Schema:
    """Return the simplified schema of a tool's arguments. Raises SchemaError."""
    root = _Simplifier(schema).simplify(schema or {}, ("#",), 0)
    # Providers refuse a choice at the top, so the arguments of every branch are offered as optional.
    branches = root.get("anyOf", [])
    if any(part.get("type", "object") != "object" for part in (root, *branches)):
        raise SchemaError("its arguments are not an object")
    properties = {
        name: child_schema
        for part in (*branches, root)
        for name, child_schema in part.get("properties", {}).items()
    }
    rest: Schema = {key: root[key] for key in ("required", "additionalProperties") if key in root}
    return {"type": "object", "properties": properties, **rest}


class _Simplifier:
    def __init__(self, root: object) -> None:
        self._root, self._nodes_left = root, MAX_NODES

    def simplify(self, node: object, within: tuple[str, ...], depth: int) -> Schema:
        """Simplify one node. `within` holds the references that are being expanded."""
        self._nodes_left -= 1
        if self._nodes_left < 0 or depth > MAX_DEPTH:
            raise SchemaError(f"its schema has over {MAX_NODES:,} parts or {MAX_DEPTH} levels")
        if isinstance(node, bool):
            return {}
        if not isinstance(node, dict):
            raise SchemaError("part of its schema is not a schema")

        def inner(child: object) -> Schema:
            return self.simplify(child, within, depth + 1)

        parts = [inner(part) for part in _field(node, "allOf", list)]
        if (reference := node.get("$ref")) in within:
            parts.append({"type": "object"})  # a recursive reference cannot be expanded
        elif reference is not None:
            parts.append(self.simplify(self._resolve_reference(reference), (*within, reference), depth + 1))
        choices = [inner(part) for part in _field(node, "anyOf", list) or _field(node, "oneOf", list)]
        parts.append(_any_of([choice for choice in choices if choice.get("type") != "null"]))

        own = _constraints(node)
        if properties := _field(node, "properties", dict):
            own["properties"] = {name: inner(child) for name, child in properties.items()}
        if isinstance(node.get("required"), list):
            own["required"] = [name for name in node["required"] if isinstance(name, str)]
        if others := node.get("additionalProperties"):
            own["additionalProperties"] = inner(others) or True
        if items := node.get("items") or node.get("prefixItems"):
            own["items"] = _any_of([inner(item) for item in items]) if type(items) is list else inner(items)
        return _with_types(_merged([*parts, own]), node.get("type"))

    def _resolve_reference(self, reference: object) -> object:
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise SchemaError("its schema refers to another document")
        node: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                node = node[int(step) if type(node) is list else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise SchemaError("its schema refers to a part that it does not have") from None
        return node


def _field(node: Schema, key: str, kind: type) -> Any:
    if not isinstance(value := node.get(key) or kind(), kind):
        raise SchemaError(f"`{key}` in its schema is malformed")
    return value


def _constraints(node: Schema) -> Schema:
    constraints = {key: node[key] for key in BOUNDS if type(node.get(key)) in (int, float)}
    # Providers refuse formats and patterns that they do not know, so these go in the description.
    words = [node.get("description"), *(f"({k}: {node[k]})" for k in ("format", "pattern") if k in node)]
    if description := " ".join(word for word in words if isinstance(word, str) and word):
        constraints["description"] = description
    values = [node["const"]] if "const" in node else _field(node, "enum", list)
    if values := [value for value in values if value is not None]:
        constraints["enum"] = values
    if node.get("default") is not None:
        constraints["default"] = node["default"]
    return constraints


def _any_of(choices: list[Schema]) -> Schema:
    return {"anyOf": choices} if len(choices) > 1 else next(iter(choices), {})


def _merged(parts: list[Schema]) -> Schema:
    whole = {key: value for part in parts for key, value in part.items() if key != "required"}
    properties = {
        name: child_schema for part in parts for name, child_schema in part.get("properties", {}).items()
    }
    if properties:
        whole["properties"] = properties
    if required := [name for part in parts for name in part.get("required", ()) if name in properties]:
        whole["required"] = list(dict.fromkeys(required))
    return whole


def _with_types(schema: Schema, given: object) -> Schema:
    kinds: list[Any] = given if isinstance(given, list) else [given] if given else []
    if any(kind not in TYPES for kind in kinds):
        raise SchemaError("its schema names a type that JSON does not have")
    if len(kinds := list(dict.fromkeys(kinds))) > 1:
        kinds = [kind for kind in kinds if kind != "null"]
    shapes = {"object": ("properties", "required", "additionalProperties"), "array": ("items",)}
    choices = []
    for kind in kinds:
        shape = {key: schema.pop(key) for key in shapes.get(kind, ()) if key in schema}
        choices.append({"type": kind, **({"items": {}} if kind == "array" else {}), **shape})
    return schema | _any_of(choices)
