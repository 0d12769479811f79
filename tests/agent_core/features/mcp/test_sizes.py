"""A server that offers or answers more than the limits allow."""

from agent_core.features.mcp import session, transports
from agent_core.features.mcp.checks import check_servers
from agent_core.features.mcp.settings import McpSettings
from bot.app.settings import load_settings
from tests.fakes.mcp_server import tool


async def test_a_server_with_too_many_tools_is_off_and_says_why(scene, stage, monkeypatch):
    monkeypatch.setattr(session, "MAX_TOOLS", 2)
    scene.configure({"docs": {"url": (await scene.remote(tools=[*map(tool, "abc")])).url}})

    [(passed, line)] = await check_servers(load_settings(stage.env, stage.folder).sections[McpSettings])

    assert not passed and "over 2 tools" in line


async def test_an_event_that_is_too_large_fails_only_its_call(scene, monkeypatch):
    monkeypatch.setattr(transports, "MAX_EVENT_BYTES", 10_000)
    await scene.start({"docs": {"url": (await scene.remote("sse")).url}}, CHITAL_SANDBOX="none")

    answer = await scene.call("docs__big", {"size": 10_001})
    assert "gave no result" in answer and "may have run" in answer
    assert await scene.call("docs__echo") == "echo {}"
