"""Translates DeerFlow's `subagents` into our kinds of sub-agent."""

import math
from typing import Any

from agent_core.runs.settings import SUBAGENT_TYPES
from agent_core.settings.values import Value, normal_key
from bot.compat.deerflow_settings.sections import without
from bot.compat.deerflow_settings.tools import our_names
from bot.settings.sources import Sources

KEYS = ("description", "system_prompt", "tools", "disallowed_tools", "model", "max_turns", "timeout_seconds")
LEAD_ONLY = {"task", "ask_clarification", "present_files"}  # DeerFlow's default for disallowed_tools


def translate(sources: Sources, servers: Value) -> dict[str, Any]:
    section = sources.config["subagents"]
    kinds: dict[str, Any] = {normal_key(name): _limits(section) for name in SUBAGENT_TYPES}
    for name, agent in section["custom_agents"].section().items():
        kinds[name] = _kind(agent, sources, servers)
    for name, agent in section["agents"].section().items():
        if (name := "code" if name == "bash" else name) in kinds:
            kinds[name] |= _kind(agent, sources, servers)
        else:
            sources.unused.append(agent.name)
    for name, value in without(section, "agents", "custom_agents", "max_turns", "timeout_seconds").items():
        if name in kinds or (isinstance(value.written, dict) and value["prompt"]):  # written in our way
            kinds[name] = kinds.get(name, {}) | value.section()
        else:
            sources.unused.append(value.name)
    return kinds


def _kind(agent: Value, sources: Sources, servers: Value) -> dict[str, Any]:
    sources.warn_of_other_keys(agent, KEYS)
    kind: dict[str, Any] = {"description": agent["description"], "prompt": agent["system_prompt"]}
    if agent["model"].text().lower() != "inherit":
        kind["model"] = agent["model"]
    kind = {key: value for key, value in kind.items() if value} | _limits(agent)
    barred = set(our_names(agent["disallowed_tools"], servers))
    if agent["tools"]:
        kind["tools"] = [name for name in our_names(agent["tools"], servers) if name not in barred]
    elif barred - LEAD_ONLY:
        sources.warn(agent["disallowed_tools"], "is NOT enforced. List under `tools` those that it may have")
    return kind


def _limits(section: Value) -> dict[str, Any]:
    limits: dict[str, Any] = {"max_steps": section["max_turns"]} if section["max_turns"] else {}
    if seconds := section["timeout_seconds"]:
        limits["max_minutes"] = math.ceil(seconds.number(900) / 60)
    return limits
