"""Names and schemas, whatever a server sends."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.features.mcp.schema import SchemaError, adapt
from agent_core.features.mcp.tool_list import tool_name

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
NAMES = st.text("ab_-.1文", min_size=1, max_size=4) | st.text(min_size=1, max_size=100)
WORDS = st.sampled_from(
    [
        *("type", "properties", "items", "anyOf", "allOf", "$ref", "required", "enum", "const"),
        *("additionalProperties", "object", "array", "null", "#", "#/properties", "#/items/0"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=12,
)
TEXT, NUMBER = {"type": "string"}, {"type": "number"}


@quick
@given(st.sets(st.tuples(NAMES, NAMES), max_size=8))
def test_names_are_valid_and_unique(pairs):
    pairs |= {("a_", "b"), ("a", "_b"), ("a__b", "c"), ("a", "b__c")}
    names = {tool_name(*pair) for pair in pairs}

    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) and "__" in name for name in names)


@quick
@given(JSON)
def test_any_json_gives_a_schema_or_a_reason(node):
    for schema in (node, {"properties": {"a": node}}):
        try:
            assert adapt(schema)["type"] == "object"
        except SchemaError as error:
            assert str(error)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ({"anyOf": [TEXT, {"type": "null"}], "default": None, "title": "A"}, TEXT),
        ({"type": ["string", "number", "null"]}, {"anyOf": [TEXT, NUMBER]}),
        ({"type": ["string", "array"], "items": TEXT}, {"anyOf": [TEXT, {"type": "array", "items": TEXT}]}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        (
            {"type": "array", "prefixItems": [TEXT, NUMBER]},
            {"type": "array", "items": {"anyOf": [TEXT, NUMBER]}},
        ),
        ({"type": "string", "format": "uri"}, TEXT | {"description": "(format: uri)"}),
        ({"allOf": [{"$ref": "#/$defs/a~1b"}], "const": "x"}, TEXT | {"enum": ["x"]}),
        ({"$ref": "#/$defs/Tree"}, {"type": "object", "properties": {"child": {"type": "object"}}}),
    ],
)
def test_schemas_become_plain(written, plain):
    tree = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Tree"}}}
    schema = {
        "properties": {"title": written},
        "required": ["title", "x"],
        "$defs": {"a/b": TEXT, "Tree": tree},
    }

    assert adapt(schema) == {"type": "object", "properties": {"title": plain}, "required": ["title"]}


def test_a_choice_at_the_top_becomes_optional_arguments():
    branches = [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]

    assert adapt({"oneOf": branches}) == {"type": "object", "properties": {"a": TEXT, "b": TEXT}}


def test_references_that_multiply_and_deep_nesting_are_refused():
    levels = {str(n): {"properties": {k: {"$ref": f"#/d/{n + 1}"} for k in "abcdefgh"}} for n in range(12)}
    deep = json.loads('{"items":' * 100 + "true" + "}" * 100)

    for schema in ({"$ref": "#/d/0", "d": levels | {"12": TEXT}}, deep):
        with pytest.raises(SchemaError, match="over 5,000 parts or 32 levels"):
            adapt(schema)
