"""Translates DeerFlow's `channels`. There, a channel is off unless it is enabled."""

from typing import Any

from agent_core.settings.values import SettingsError, Value
from bot.compat.deerflow_settings.sections import is_on, without
from bot.settings.sources import Sources
from channels.platforms import PLATFORMS


def translate(sources: Sources) -> dict[str, Any]:
    section, found = sources.config["channels"], dict[str, Any]()
    for name, value in without(section, "session", "langgraph_url", "gateway_url", *PLATFORMS).items():
        if is_on(value) or not isinstance(value.written, dict) or "enabled" not in value.section():
            found[name] = value  # to be listed as unused
    if section["session"]:
        sources.unused.append("channels.session (but for its model_name and thinking_enabled)")
    for name, platform in PLATFORMS.items():
        channel = section[name]
        variables = {key: sources.variable(f"{name}_{key}".upper()) for key in platform.required}
        # Without a section, credentials still start it, as `chital init` saves only those.
        enabled = is_on(channel) if channel else all(variables.values())
        if channel or any(variables.values()):
            found[name] = channel.section() | {"enabled": channel["enabled"] if enabled else _off(channel)}
        for key, variable in variables.items() if enabled else ():
            if variable and channel[key] and _differs(channel[key], variable):
                sources.warn(variable, f"outranks {channel[key].name}, unlike in DeerFlow. Remove one")
    return found


def _off(channel: Value) -> Value:
    return Value(f"{channel.name}.enabled", channel.origin, False)


def _differs(written: Value, variable: Value) -> bool:
    try:
        return written.text() != variable.text()
    except SettingsError:  # it refers to a variable that is not set, and is not needed
        return False
