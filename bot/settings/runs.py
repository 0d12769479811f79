"""Limits on a run, the model for each role, and the kinds of sub-agent."""

from collections.abc import Sequence
from dataclasses import fields, replace

from agent_core.llm.spec import ModelSpec
from agent_core.runs.settings import SUBAGENT_TYPES, RunSettings, SubagentType
from bot.settings import policy
from bot.settings.sources import Sources
from bot.settings.values import Value

LIMITS = ("max_steps", "max_minutes", "max_tokens", "max_subagents")
ROLES = ("summary_model", "memory_model")
KEYS = ("instructions", *LIMITS, *ROLES)  # each is a key of config.yaml, and the variable CHITAL_KEY
SECTIONS = ("subagents", "rooms")


def read(sources: Sources, models: Sequence[ModelSpec]) -> RunSettings:
    given = {key: sources.variable(f"CHITAL_{key.upper()}") or sources.config[key] for key in KEYS}
    kinds = dict(SUBAGENT_TYPES)
    for key, section in sources.config["subagents"].section().items():
        name = key.replace("_", "-")
        if isinstance(section.written, dict) and name not in ("agents", "custom-agents"):
            kinds[name] = _kind(section, kinds.get(name), sources, models)
        else:
            sources.warn(section, "is not used. Each key here is a kind, with its description and prompt")
    return RunSettings(
        given["instructions"].prose(),
        room_instructions=_room_instructions(sources),
        kinds=kinds,
        summary_model=_model(given["summary_model"], models, sources),
        memory_model=_model(given["memory_model"], models, sources),
        **{key: given[key].number(getattr(RunSettings, key)) for key in LIMITS},
    )


def _room_instructions(sources: Sources) -> dict[str, str]:
    found = {}
    for key, room in sources.config["rooms"].named().items():  # a chat's id has case and dashes
        name = policy.room_name(room, key)
        policy.refuse_other_keys(room, ["instructions", "ceiling"])
        found[name] = room["instructions"].prose()
    return found


def _kind(
    section: Value, built_in: SubagentType | None, sources: Sources, models: Sequence[ModelSpec]
) -> SubagentType:
    sources.warn_of_other_keys(section, [field.name for field in fields(SubagentType)])
    if built_in is None and not (section["description"] and section["prompt"]):
        raise section.error("is a new kind of sub-agent. Give it a description and a prompt")
    kind = built_in or SubagentType("", "")
    return replace(
        kind,
        description=section["description"].prose() or kind.description,
        prompt=section["prompt"].prose() or kind.prompt,
        tools=tuple(section["tools"].words()) if section["tools"] else None,
        model=_model(section["model"], models, sources),
        max_steps=section["max_steps"].number(kind.max_steps),
        max_minutes=section["max_minutes"].number(int(kind.max_minutes)),
    )


def _model(value: Value, models: Sequence[ModelSpec], sources: Sources) -> str | None:
    if not value or not models:
        return None
    for model in models:
        if model.name.lower() == value.text().lower():
            return model.name
    if sources.deerflow:  # it may be one that was skipped
        sources.warn(value, "names no model that can be used, so the conversation's stands in")
        return None
    raise value.error(f"must name a configured model: {', '.join(model.name for model in models)}")
