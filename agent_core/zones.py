"""Time zones, as people type their names."""

import zoneinfo
from datetime import tzinfo


def named(text: str) -> tzinfo | None:
    wanted = text.strip().lower().replace(" ", "_")
    return next(
        (zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones() if name.lower() == wanted), None
    )


def stored(name: str, default: tzinfo) -> tzinfo:
    """An empty name means the default."""
    return zoneinfo.ZoneInfo(name) if name else default
