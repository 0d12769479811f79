"""A server gets the arguments that its own schema asks for, by either way of calling it."""

import pytest

from agent_core.features.mcp import toolset
from tests.fakes.mcp_server import tool

SCHEMA = {
    "type": "object",
    "properties": {"ids": {"type": "array", "items": {"type": "integer"}}, "text": {"type": "string"}},
}
SENT = {"ids": '["1", 2]', "text": "[3]"}


@pytest.mark.parametrize(
    ("room", "call"),
    [(10_000, ("docs__find", SENT)), (0, ("mcp_call", {"tool": "docs__find", "arguments": SENT}))],
)
async def test_arguments_are_read_by_the_servers_schema(scene, monkeypatch, room, call):
    monkeypatch.setattr(toolset, "MAX_DIRECT_SCHEMA_CHARS", room)
    remote = await scene.remote(tools=[tool("find", schema=SCHEMA)])
    await scene.start({"docs": {"url": remote.url}})

    assert '{"ids": [1, 2], "text": "[3]"}' in await scene.call(*call)
