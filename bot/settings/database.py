"""Reads and checks the URL of the database."""

import re
from pathlib import Path
from urllib.parse import quote, unquote, unquote_to_bytes

from agent_core.settings import SettingsSources, Value

_SERVER = re.compile(r"(?i)postgres(?:ql)?(?:\+\w+)?://(.*)")
_PARTS = re.compile(
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?P<hosts>(?:(?:\[[\da-fA-F:.]+\]|[\w.%-]*+)(?::\d{1,5})?,?)*+)"
    r"(?:/(?P<name>[^?@]*))?(?:\?(?P<options>\w+=[^&@]*(?:&\w+=[^&@]*)*))?"
)


def read_database_url(value: Value, sources: SettingsSources) -> str:
    """Return the URL in its standard form. It may hold a password, so do not print it."""
    if server := _SERVER.fullmatch(value.text()):
        return _for_libpq(value, server[1])
    if not (match := re.fullmatch(r"(?i)sqlite:///(?!:memory:)([^?]+)", value.text())):
        raise value.error("must be postgresql://USER:PASSWORD@HOST/NAME, or sqlite:///PATH for a SQLite file")
    path = Value(value.name, value.origin, unquote(match[1]).replace("$", "$$"))
    return sqlite_url(path.path(sources.cwd, {}))


def sqlite_url(file: Path) -> str:
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")


def _for_libpq(value: Value, rest: str) -> str:
    """Escape the URL, so that libpq cannot misread a password and quote part of it in an error."""
    if not (parts := _PARTS.fullmatch(rest)) or "%00" in rest:
        raise value.error(
            "must be like postgresql://USER:PASSWORD@HOST:5432/NAME?sslmode=require. "
            "In a password or an option, write / as %2F, ? as %3F and @ as %40"
        )
    login = ":".join(_escaped(part) for part in parts.group("user", "password") if part is not None)
    pairs = (option.partition("=") for option in (parts["options"] or "").split("&") if option)
    options = "&".join(f"{key}={_escaped(text)}" for key, _, text in pairs)
    place = f"{parts['hosts']}/{_escaped(parts['name'] or '')}"
    return f"postgresql://{login and login + '@'}{place}{options and '?' + options}"


def _escaped(text: str) -> str:
    return quote(unquote_to_bytes(text), safe="")
