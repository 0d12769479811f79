"""Time zones, as people type their names."""

import functools
import zoneinfo
from datetime import tzinfo


def find_by_name(text: str) -> tzinfo | None:
    name = _names().get(text.strip().lower().replace(" ", "_"))
    return zoneinfo.ZoneInfo(name) if name else None


def get_or_default(name: str, default: tzinfo) -> tzinfo:
    """An empty name means the default."""
    return zoneinfo.ZoneInfo(name) if name else default


@functools.cache
def _names() -> dict[str, str]:
    """Listing them opens every zone's file."""
    return {name.lower(): name for name in zoneinfo.available_timezones()}
