"""Reads the on/off switches in DeerFlow's sections, and filters their keys."""

from agent_core.settings.values import Value


def is_on(section: Value, key: str = "enabled") -> bool:
    return _switch(section, key) is True


def is_off(section: Value, key: str = "enabled") -> bool:
    """Return whether the key is set to false. A key that is absent is neither on nor off."""
    return _switch(section, key) is False


def without(section: Value, *keys: str) -> dict[str, Value]:
    return {key: value for key, value in section.section().items() if key not in keys}


def _switch(section: Value, key: str) -> bool | None:
    if not isinstance(section.written, dict) or not (value := section[key]):
        return None
    return value.written if type(value.written) is bool else value.parse(bool, "true or false")
