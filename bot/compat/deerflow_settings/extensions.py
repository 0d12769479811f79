"""Reads DeerFlow's extensions_config.json, which lists MCP servers and disabled skills."""

import os

from agent_core.settings.values import Value
from bot.settings.files import read_json
from bot.settings.sources import Sources

HOOKS = ("middlewares", "mcpinterceptors", "mcp_interceptors")


def read(sources: Sources) -> Value:
    root, named = sources.root, sources.variable("DEER_FLOW_EXTENSIONS_CONFIG_PATH")
    places = [named.path(root, sources.variables)] if named else []
    if sources.deerflow and not named:
        names = ("extensions_config.json", "mcp_config.json")
        places = [folder / name for folder in (root, root / "backend") for name in names]
    if not (file := next(filter(os.path.isfile, places), None)):
        if named:
            raise named.error("names no file that can be read. Correct the path, or unset it")
        return Value("", "extensions_config.json")
    sources.files.append(file)
    document = Value("", str(file), read_json(file), sources.variables)
    sources.documents.append(document)
    sources.warn_of_other_keys(document, ["mcpservers", "mcp_servers", "skills", *HOOKS])
    return document
