"""Translates DeerFlow's `tools` and `guardrails` into a search provider and a list of denied tools."""

from typing import Any

from agent_core.features.mcp.tool_list import tool_name
from agent_core.features.web.settings import PROVIDERS
from agent_core.settings.values import Value
from bot.compat.deerflow_settings.sections import is_on
from bot.settings.sources import Sources

# Leaving one of these out of `tools` is a decision. Others came later, and older files lack them.
WITHHELD = ("bash", "read_file", "write_file", "str_replace", "web_fetch")
SHARED = (*WITHHELD, "ls", "glob", "grep", "web_search")
SEARXNG_URL = "http://localhost:8088"  # DeerFlow's default


def web(sources: Sources) -> dict[str, Any] | None:
    """Return our section `web`, or None to use the defaults."""
    tools = _listed(sources)
    if others := [name for name in tools if name not in SHARED]:
        sources.unused.append(f"tools ({', '.join(others)})")
    for tool in tools.values():
        if is_on(tool, "allow_private_addresses"):
            sources.warn(tool["allow_private_addresses"], "is not followed. List hosts in web.allow_private")
    if "web_fetch" in tools:
        sources.unused.append("web_fetch's service (Chital reads pages itself)")
    if not sources.config["tools"] or sources.config["web"] or sources.variable("CHITAL_WEB"):
        return None
    if not (search := tools.get("web_search")):
        return {"provider": "fetch" if "web_fetch" in tools else "off"}
    words = search["use"].text().replace("ddg_search", "duckduckgo").partition(":")[0].split(".")
    if not (name := next((word for word in words if word in PROVIDERS), "")):
        sources.warn(search["use"], f"is not a search provider of ours. {_instead(sources)}")
        return None
    if name == "searxng":
        return {
            "provider": name,
            "search_url": search["base_url"] or (None if sources.variable("SEARXNG_URL") else SEARXNG_URL),
        }
    keys = [key for key in map(sources.variable, PROVIDERS[name].key_variables) if key]
    if keys and search["api_key"] and keys[0].text() != search["api_key"].text():
        sources.warn(keys[0], f"outranks {search['api_key'].name}, unlike in DeerFlow. Remove one")
    if PROVIDERS[name].key_variables and not (keys or search["api_key"]):
        sources.warn(search, f"needs {PROVIDERS[name].key_variables[0]}. {_instead(sources)}")
        return None
    return {"provider": name, "api_key": search["api_key"]}


def denied(sources: Sources, servers: Value) -> tuple[str, ...]:
    """Return the tools that DeerFlow's settings keep from the agent."""
    config, listed = sources.config, _listed(sources)
    names = [name for name in WITHHELD if config["tools"] and name not in listed]
    if config["web"] or sources.variable("CHITAL_WEB"):
        names = [name for name in names if name != "web_fetch"]
    if names:
        sources.warn(config["tools"], f"leaves out {', '.join(names)}, which the agent is therefore refused")
    if is_on(guardrails := config["guardrails"]) and is_allowlist(guardrails):
        provider = guardrails["provider"]
        names += our_names(provider["config"]["denied_tools"], servers)
        if allowed := provider["config"]["allowed_tools"]:
            names += [name for name in (*SHARED, "task") if name not in allowed.words()]
            sources.warn(allowed, "holds only for the file, shell, web and task tools. Write a `policy`")
    return tuple(dict.fromkeys(names))


def is_allowlist(guardrails: Value) -> bool:
    return guardrails["provider"]["use"].text().endswith(":AllowlistProvider")


def our_names(tools: Value, servers: Value) -> list[str]:
    """Translate names of tools. DeerFlow names an MCP tool `server_tool`, or only `tool`."""
    named, found = servers.named(), []
    for word in tools.words():
        owners = [name for name in named if word.startswith(f"{name}_")]
        found += [tool_name(name, word.removeprefix(f"{name}_")) for name in owners]
        found += [word] if word in SHARED or not owners else []
        for name, server in named.items():
            if isinstance(server.written, dict) and server["tool_name_prefix"].written is False:
                found.append(tool_name(name, word))
    return found


def _listed(sources: Sources) -> dict[str, Value]:
    """Return the listed tools by name. Of two with the same name, DeerFlow uses the first."""
    found: dict[str, Value] = {}
    for tool in sources.config["tools"].entries():
        found.setdefault(tool["name"].text().lower(), tool)
    return found


def _instead(sources: Sources) -> str:
    keyed = (p for p in PROVIDERS.values() if any(map(sources.variable, p.key_variables)))
    provider = next(keyed, PROVIDERS["searxng" if sources.variable("SEARXNG_URL") else "duckduckgo"])
    return f"Searches go to {provider.title} instead; CHITAL_WEB chooses another"
