"""Keeps the MCP servers connected, and decides whether their tools are offered directly or through search."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from agent_core.features.mcp.server import McpServer
from agent_core.features.mcp.settings import McpSettings
from agent_core.features.mcp.tool_list import McpToolSpec, digest
from agent_core.features.mcp.tool_search import ToolIndex, terms
from agent_core.features.mcp.tools import SIGN_IN_HINT, McpCall, McpSearch, make_tool_class
from agent_core.tools.services import Services
from agent_core.tools.tool import Tool
from agent_core.tools.toolset import Toolset

log = logging.getLogger(__name__)

MAX_DIRECT_SCHEMA_CHARS = 3_500  # all that MCP may add to the prompt
MAX_GUIDANCE_CHARS = 1_500
SEARCH_AND_CALL_TOOLS = (McpSearch, McpCall)


class McpToolset(Toolset):
    """Offers the servers' tools. Their lists are saved on disk, so the prompt is the same after a restart."""

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        options = services.sections[McpSettings]
        self.servers = {spec.name: McpServer(spec, options.secrets, self._update) for spec in options.servers}
        self.may_ask_approval = bool(self.servers)
        self.entries: dict[str, McpToolSpec] = {}
        self._index: ToolIndex | None = None
        self._tools: Sequence[type[Tool]] = ()
        self._updated = asyncio.Event()
        for name, server in self.servers.items():
            server.entries = _load_tool_list(self._file(name))
        self._lists = {name: server.entries for name, server in self.servers.items()}
        self._choose_tools()

    def tools(self) -> Sequence[type[Tool]]:
        return self._tools

    def guidance(self) -> str:
        return self._introduction() if McpSearch in self._tools else ""

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for server in self.servers.values():
                tasks.create_task(server.serve())

    async def find(self, name: str) -> McpToolSpec | None:
        """Return a tool by name, waiting for servers that are still starting if it is not known yet."""
        await self._wait(lambda: name in self.entries)
        return self.entries.get(name)

    async def search(self, query: str) -> list[McpToolSpec]:
        """Search the tools. Wait for a starting server only if the query names it or nothing else matches."""

        def matches() -> list[McpToolSpec]:
            self._index = self._index or ToolIndex(self.entries.values())
            return self._index.search(query)

        await self._wait(
            lambda: not any(terms(name) <= terms(query) for name in self._starting_servers()) and matches()
        )
        return matches()

    def describe_unlisted_servers(self) -> str:
        """Return a line for the model about the servers whose tools are not known yet."""
        states = [
            f"{name} ({'still starting' if server.starting else server.sign_in_needed or 'down'})"
            for name, server in self.servers.items()
            if server.entries is None
        ]
        if not states:
            return ""
        line = f"\nThe tools of these servers are not known yet: {', '.join(states)}."
        needs_sign_in = any(
            server.sign_in_needed for server in self.servers.values() if server.entries is None
        )
        return f"{line} {SIGN_IN_HINT}" if needs_sign_in else line

    def _starting_servers(self) -> list[str]:
        return [name for name, server in self.servers.items() if server.starting and server.entries is None]

    async def _wait(self, enough: Callable[[], object]) -> None:
        while self._starting_servers() and not enough():
            await self._updated.wait()

    def _update(self) -> None:
        if changed := {name: s.entries for name, s in self.servers.items() if s.entries != self._lists[name]}:
            self._lists |= changed
            self._choose_tools()
            for name, entries in changed.items():
                _save_tool_list(self._file(name), entries or {})
        self._updated.set()
        self._updated = asyncio.Event()

    def _choose_tools(self) -> None:
        self.entries = {
            name: entry for tools in self._lists.values() for name, entry in (tools or {}).items()
        }
        self._index = None
        # Until a server has listed its tools, offer search and call, so that no reply has to wait for it.
        pair = SEARCH_AND_CALL_TOOLS if None in self._lists.values() else ()
        schemas = [tool.function_schema() for tool in pair]
        schemas += [{"type": "function", "function": entry.function} for entry in self.entries.values()]
        size = len(json.dumps(schemas, ensure_ascii=False)) + (len(self._introduction()) if pair else 0)
        self._tools = (
            SEARCH_AND_CALL_TOOLS
            if size > MAX_DIRECT_SCHEMA_CHARS
            else (*map(make_tool_class, self.entries.values()), *pair)
        )

    def _introduction(self) -> str:
        specs = self.services.sections[McpSettings].servers
        max_chars = max(MAX_GUIDANCE_CHARS // len(specs) - 20, 0)
        named = [
            f"{s.name} ({s.description[:max_chars]})" if s.description[:max_chars] else s.name for s in specs
        ]
        listed = "; ".join(named)[:MAX_GUIDANCE_CHARS]
        return f"Find more tools with mcp_search, and use them with mcp_call. MCP servers: {listed}."

    def _file(self, server: str) -> Path:
        return self.services.home.root / "mcp" / f"{digest(server)}.json"


def _load_tool_list(file: Path) -> dict[str, McpToolSpec] | None:
    try:
        entries = [McpToolSpec(**fields) for fields in json.loads(file.read_bytes())]
    except (OSError, ValueError, TypeError):
        return None
    return {entry.name: entry for entry in entries}


def _save_tool_list(file: Path, entries: dict[str, McpToolSpec]) -> None:
    temporary = file.with_suffix(f".{os.getpid()}")
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        temporary.write_text(json.dumps([asdict(entry) for entry in entries.values()]))
        temporary.replace(file)
    except OSError as error:
        log.warning("A list of MCP tools could not be saved in %s: %s.", file.parent, error.strerror)
        with contextlib.suppress(OSError):
            temporary.unlink()
