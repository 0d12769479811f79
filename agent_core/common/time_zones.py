"""Looks up time zones by the names that people type."""

import functools
import zoneinfo
from datetime import tzinfo


def find_by_name(text: str) -> tzinfo | None:
    """Return the zone with this name, in any case and with spaces or underscores, or None."""
    name = _names().get(text.strip().lower().replace(" ", "_"))
    return zoneinfo.ZoneInfo(name) if name else None


def get_or_default(name: str, default: tzinfo) -> tzinfo:
    """Return the zone with this exact name, or the default if the name is empty."""
    return zoneinfo.ZoneInfo(name) if name else default


@functools.cache
def _names() -> dict[str, str]:
    """Map lower-case names to exact ones. It is cached because listing them opens every zone's file."""
    return {name.lower(): name for name in zoneinfo.available_timezones()}
