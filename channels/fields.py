"""Reads a field of a platform's JSON, which may be missing, null or of another type."""


def string(value: object) -> str:
    """JSON can spell half of a surrogate pair, which no database will store."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
