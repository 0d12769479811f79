"""Arguments that are clear in meaning are read by the tool's schema."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.messages import ModelToolCall
from agent_core.tools import argument_coercion
from tests.fakes.model import Reply, ToolCall
from tests.stage import ANA, results, script

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
THING = {"type": "object", "properties": {"n": WHOLE, "names": TEXTS}, "required": ["n"]}
SCHEMAS = [TEXT, WHOLE, TEXTS, THING, {"type": "array", "items": THING}, {"anyOf": [WHOLE, TEXTS]}, {}]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "1", "[", "true", "NaN", "1e999"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["n", "names"]), inner)
        | inner.map(json.dumps)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        (TEXTS, '["/a.txt"]', ["/a.txt"]),
        (TEXTS, "/a.txt", ["/a.txt"]),
        (TEXTS, "2024", ["2024"]),
        (TEXTS, [1], ["1"]),
        (THING, '{"n": "3", "names": "a"}', {"n": 3, "names": ["a"]}),
        (THING, {"arguments": '{"n": 3}'}, {"n": 3}),
        ({"type": "array", "items": THING}, {"n": 3.0}, [{"n": 3}]),
        ({"type": "boolean"}, "False", False),
        ({"anyOf": [WHOLE, {"type": "null"}]}, "null", None),
        ({"type": "string", "enum": ["add"]}, "Add", "add"),
    ],
)
def test_a_clear_value_is_read(schema, sent, meant):
    assert json.dumps(argument_coercion.coerce_value(sent, schema)) == json.dumps(meant)


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (TEXT, '["a"]'),
        (TEXT, 1.10),
        (TEXTS, '["a", "b"'),
        (TEXTS, None),
        (WHOLE, "2.5"),
        (WHOLE, True),
        ({"type": "number"}, "NaN"),
        ({"type": ["string", "array"]}, "[1]"),
        ({}, "1"),
    ],
)
def test_a_value_that_fits_or_is_unclear_is_left_alone(schema, sent):
    assert argument_coercion.coerce_value(sent, schema) is sent


def test_a_sound_call_keeps_its_text():
    call = ModelToolCall("1", "tool", '{ "n":1 }')
    assert argument_coercion.coerce_call(call, THING) == call


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES, st.sampled_from(SCHEMAS))
def test_reading_gives_json_that_a_second_reading_leaves_alone(value, schema):
    once = argument_coercion.coerce_value(value, schema)
    assert json.dumps(argument_coercion.coerce_value(once, schema)) == json.dumps(once, allow_nan=False)


async def test_such_calls_run_and_are_audited_as_they_were_read(stage):
    calls = [
        ToolCall("write_todos", {"todos": '[{"content": "send", "status": "Pending"}]'}),
        ToolCall("write_file", {"path": "a.txt", "content": 12}),
        ToolCall("present_files", {"filepaths": '["a.txt"]'}),
    ]
    stage.model.respond = script(Reply(tool_calls=calls), "done")
    await stage.start()
    await stage.ask(ANA, "go")

    assert results(stage.model.requests[-1])[0] == "The plan is shown."
    assert [(file.name, file.data) for file in stage.files(ANA)] == [("a.txt", b"12")]
    assert any('{"filepaths": ["a.txt"]}' in row for row in stage.rows("SELECT * FROM audit"))


async def test_a_wrong_call_is_shown_the_right_form(stage):
    stage.model.respond = script(ToolCall("write_file", {"file": "a.txt"}), "done")
    await stage.start()
    await stage.ask(ANA, "go")

    [result] = results(stage.model.requests[-1])
    assert result.endswith('Send {"path": "...", "content": "..."}, and optionally append.')
