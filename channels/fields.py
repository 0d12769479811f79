"""Reads a field of a platform's JSON, which may be missing, null or of another type."""


def string(value: object) -> str:
    """Return a value if it is a string, or else "".

    Lone surrogates are replaced, because JSON allows them and databases do not.
    """
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
