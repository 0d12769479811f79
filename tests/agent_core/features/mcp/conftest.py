import json
import sys

import pytest

from agent_core.features.mcp import server
from tests.fakes import mcp_server
from tests.fakes.mcp_sign_in import Guarded
from tests.fakes.model import Reply, ToolCall
from tests.stage import ANA, results, script


class Scene:
    """The whole bot with MCP servers, and a model that makes the calls that it is given."""

    def __init__(self, stage):
        self.stage, self.remotes = stage, []

    async def remote(self, kind="http", tools=None):
        self.remotes.append(remote := mcp_server.Remote(kind, tools))
        await remote.start()
        return remote

    async def guarded(self, kind="http"):
        self.remotes.append(remote := Guarded(kind))
        await remote.start()
        return remote

    def local(self, *args, **more):
        return {"command": sys.executable, "args": [mcp_server.__file__, *args], **more}

    def configure(self, servers):
        (self.stage.folder / "config.yaml").write_text(
            json.dumps({"mcpServers": servers, "policy": {"rules": [{"effect": "allow"}]}})
        )

    async def start(self, servers, listed=None, **env):
        """Returns once so many servers have listed their tools; by default, all."""
        self.configure(servers)
        await self.stage.start(**env)
        count = len(servers) if listed is None else listed
        await self.stage.until(lambda: len(list(self.stage.home.glob("mcp/*.json"))) >= count)

    @property
    def last_turn(self):
        """Requests made in the background offer no tools."""
        return next(request for request in reversed(self.stage.model.requests) if request.tools)

    def plan(self, *calls):
        self.stage.model.respond = script(Reply(tool_calls=[ToolCall(*call) for call in calls]), "Done.")

    async def calls(self, *calls, chat=ANA):
        """The results of calls made in one model turn, each a name and perhaps arguments."""
        self.plan(*calls)
        assert "Done." in await self.stage.ask(chat, "Go")
        return results(self.last_turn)[-len(calls) :]

    async def call(self, *call):
        return (await self.calls(call))[0]

    async def opening(self):
        """The system text and the tools that the model gets for "hi"."""
        self.stage.model.respond = lambda request: "Hello."
        assert "Hello." in await self.stage.ask(ANA, "hi")
        request = self.last_turn
        return request.text("system"), {tool["function"]["name"]: tool for tool in request.tools}


@pytest.fixture
async def scene(stage, monkeypatch):
    monkeypatch.setattr(server, "MIN_RETRY_SECONDS", 0.05)
    scene = Scene(stage)
    yield scene
    await stage.stop()
    for remote in scene.remotes:
        await remote.stop()
