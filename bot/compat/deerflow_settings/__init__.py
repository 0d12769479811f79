"""Translates DeerFlow's settings into ours, before any section is read. See docs/start/deerflow.md.

A limit that DeerFlow puts on the agent is kept, or approvals take its place. A permission that goes
beyond our defaults is never taken over.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from agent_core.features.skills.settings import ExternalSkills
from agent_core.policy.settings import Policy, Rule
from agent_core.settings import Section
from agent_core.settings.values import Value
from bot.compat.deerflow_settings import agents, channels, extensions, models, skills, tools
from bot.compat.deerflow_settings.sections import is_off, is_on, without
from bot.settings.sources import Sources

# These keys are translated, or must never be mistaken for our keys of the same name.
CONSUMED = (
    *("config_version", "tools", "tool_groups", "guardrails", "authorization", "skills"),
    *("token_budget", "summarization", "memory", "database", "logging", "auth"),
)
# Chital does these jobs in its own way, with nothing to set.
BUILT_IN = (
    *("token_usage", "tool_output", "tool_search", "tool_progress", "loop_detection", "safety_finish_reason"),
    *("circuit_breaker", "run_events", "run_ownership", "stream_bridge", "dedupe_storage", "scheduler"),
)
SANDBOX_KEYS = (  # some are names of ours too, for another image with other needs
    *("allow_host_bash", "image", "port", "replicas", "container_prefix", "idle_timeout", "mounts"),
    *("environment", "cpus", "network", "provisioner_url"),
)


@dataclass(frozen=True)
class DeerFlowExtras:
    """DeerFlow's settings that have no key in our config.yaml."""

    skills: ExternalSkills
    denied_tools: tuple[str, ...] = ()
    asked_tools: tuple[str, ...] = ()  # a check of DeerFlow's guarded them, and we cannot run it

    def restrict(self, section: Section) -> Section:
        """Add a first rule to the policy that denies tools, and a last one that asks for approval."""
        if not isinstance(section, Policy):
            return section
        first = [Rule(effect="deny", tools=self.denied_tools)] if self.denied_tools else []
        last = [Rule(effect="ask", tools=self.asked_tools)] if self.asked_tools else []
        return section.model_copy(update={"rules": (*first, *section.rules, *last)})


def translate(sources: Sources, ours: Collection[str]) -> DeerFlowExtras:
    """Replace `sources.config` with its translation. Keys in the file that are `ours` outrank DeerFlow's."""
    extras, config = extensions.read(sources), sources.config
    sources.mcp_servers = servers = extras["mcpservers"] or extras["mcp_servers"]
    if not sources.deerflow:
        return DeerFlowExtras(skills.find(sources, extras), (), _unguarded_tools(sources, extras))
    memory, summaries, budget = config["memory"], config["summarization"], config["token_budget"]
    forgets = is_off(memory) or is_off(memory, "injection_enabled")
    denied = (*tools.denied(sources, servers), *(("memory_add", "memory_search") if forgets else ()))
    found = DeerFlowExtras(skills.find(sources, extras), denied, _unguarded_tools(sources, extras))
    derived: dict[str, Any] = {
        "web": tools.web(sources),
        "summary_model": summaries["model_name"],
        "memory_model": memory["model_name"],
        "memory_learning": False if forgets else None,
        "max_tokens": budget["max_tokens"] if is_on(budget) else None,
    }
    if is_on(budget):
        sources.warn_of_other_keys(budget, ["enabled", "max_tokens"])
    sources.unused += [key for key in ("database", "auth", "memory", "summarization") if config[key]]
    kept = without(config, *CONSUMED, *BUILT_IN)
    translated = {
        "models": models.translate(sources),
        "channels": channels.translate(sources),
        "subagents": agents.translate(sources, servers),
        "sandbox": _sandbox(sources),
    }
    own = {key: value for key, value in kept.items() if value and (key in ours or not is_off(value))}
    sources.config = replace(config, written=derived | own | translated)
    return found


def report(sources: Sources) -> Iterable[str]:
    """Yield the warning that lists what was not used. Call it after every section has been read."""
    if sources.deerflow:
        unused = f" Not used: {', '.join(dict.fromkeys(sources.unused))}." if sources.unused else ""
        yield f"Read DeerFlow's {sources.config.origin}.{unused} docs/start/deerflow.md says what differs."


def _sandbox(sources: Sources) -> dict[str, Value]:
    section = sources.config["sandbox"]
    if not section["use"]:  # it has been rewritten for us
        return section.section()
    if is_on(section, "allow_host_bash"):
        sources.warn(section["allow_host_bash"], "is not followed. Commands run only in Chital's sandbox")
    if section["mounts"].entries() or section["environment"].section():
        sources.warn(section, "has mounts or variables, which Chital's sandbox does not get")
    sources.unused.append("sandbox (Chital's own runs commands, offline unless allow_hosts is set)")
    limits = [key for key in section.section() if key.endswith(("_max_chars", "_timeout"))]
    return without(section, "use", *SANDBOX_KEYS, *limits)


def _unguarded_tools(sources: Sources, extras: Value) -> tuple[str, ...]:
    """Return the tools that need approval, because DeerFlow guarded them with code that we do not run."""
    config = sources.config if sources.deerflow else replace(sources.config, written={})
    guardrails = config["guardrails"]
    has_own_provider = is_on(guardrails) and not tools.is_allowlist(guardrails)
    lost = [config["authorization"]] if is_on(config["authorization"]) else []
    lost += [guardrails] if has_own_provider else []
    hooks = (config["extensions"]["middlewares"], *(extras[key] for key in extensions.HOOKS))
    lost += [hook for hook in hooks if hook.entries()]
    has_policy = bool(sources.config["policy"])
    for value in lost:
        instead = "Your `policy` applies" if has_policy else "Tools need approval until you write a `policy`"
        sources.warn(value, f"is NOT enforced. {instead}")
    return (*tools.SHARED, "*__*") if lost and not has_policy else ()
