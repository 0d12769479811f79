"""Parses an MCP server's tool list, and gives each tool the name that the model sees."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agent_core.features.mcp import schema

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 4_000
MAX_TOOLS = 2_000  # of one server


@dataclass(frozen=True)
class McpToolSpec:
    """One tool of a server, with its simplified schema."""

    server: str
    remote: str  # the server's own name for it
    description: str
    parameters: schema.Schema
    read_only_hint: bool  # the server's own claim, not verified

    @property
    def name(self) -> str:
        return tool_name(self.server, self.remote)

    @property
    def function(self) -> dict[str, Any]:
        """The tool's definition in the model's function-calling format."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


def tool_name(server: str, remote: str) -> str:
    """Return the name that the model calls a tool by.

    The name depends on no other tool, so it is stable. No built-in tool has a double underscore.
    """
    name = f"{server}__{remote}"
    if (
        len(name) <= MAX_NAME_CHARS
        and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9-])*", server)
        and re.fullmatch(r"[A-Za-z0-9_-]+", remote)
    ):
        return name
    prefix, rest = (re.sub(r"[^A-Za-z0-9-]+", "_", part).strip("_") for part in (server, remote))
    prefix = prefix if prefix[:1].isalpha() else f"mcp{prefix}"
    return f"{prefix[:20]}__{rest}"[: MAX_NAME_CHARS - 9] + "_" + digest(f"{server}\0{remote}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def parse_tools(server: str, tools: Iterable[Any]) -> tuple[dict[str, McpToolSpec], list[str]]:
    """Return the usable tools by name, and the reason why each other tool is unusable."""
    entries: dict[str, McpToolSpec] = {}
    problems = []
    for tool in tools:
        if not isinstance(tool, dict) or not isinstance(remote := tool.get("name"), str) or not remote:
            problems.append("a tool is off, as it has no name")
            continue
        try:
            parameters = schema.adapt(tool.get("inputSchema"))
        except schema.SchemaError as error:
            problems.append(f"the tool {remote[:100]!r} is off, as {error}")
            continue
        description = str(tool.get("description") or tool.get("title") or remote).strip()
        hints = tool.get("annotations")
        read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        entry = McpToolSpec(server, remote, description[:MAX_DESCRIPTION_CHARS], parameters, read_only)
        if entries.setdefault(entry.name, entry) is not entry:
            problems.append(f"a second tool called {remote[:100]!r} is off")
    return dict(sorted(entries.items())), problems  # some servers list in another order each time
