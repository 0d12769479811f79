"""A result's text and its structured content both reach the model, and neither does twice."""

import json

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer

from agent_core.features.mcp.results import render
from tests.fakes.mcp_server import tool


async def test_the_model_gets_both_parts_unless_they_are_the_same(scene):
    remote = await scene.remote(tools=[tool("answer")])
    await scene.start({"docs": {"url": remote.url}})
    rows = {"rows": [{"城市": "北京", "owner": None}], "count": 1}
    written = json.dumps(rows, ensure_ascii=False)
    pretty = json.dumps(rows, indent=2, sort_keys=True)

    def answer(*texts, **more):
        content = [{"type": "text", "text": text} for text in texts]
        return "docs__answer", {"content": content, "structuredContent": rows, **more}

    assert await scene.calls(
        answer("Found 1 row."),
        answer(pretty),
        answer("Found 1 row.", pretty),
        answer('{"count": 1}'),
        answer(),
        answer("It broke.", isError=True),
    ) == [
        f"Found 1 row.\n\n{written}",
        pretty,
        f"Found 1 row.\n\n{pretty}",
        f'{{"count": 1}}\n\n{written}',
        written,
        f"Error: It broke.\n\n{written}",
    ]


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [
        (str, "Sunny", "Sunny"),
        (str, "12", "12"),
        (int, 12, "12"),
        (list[str], ["a", "b"], "a\n\nb"),
        (list[int], [1], "1"),
        (list[int], [], "[]"),
        (dict[str, int], {"a": 1}, '{"a":1}'),
    ],
)
async def test_what_the_sdk_sends_in_both_forms_is_shown_once(kind, value, shown):
    server = MCPServer("typed")

    @server.tool()
    def give() -> kind:
        return value

    async with Client(server) as client:
        result = (await client.call_tool("give", {})).model_dump(
            by_alias=True, mode="json", exclude_none=True
        )

    assert "structuredContent" in result
    assert render(result, lambda text: text, None, "") == shown
