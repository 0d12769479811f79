"""Where the tables are kept."""

import re
from pathlib import Path
from urllib.parse import unquote

from bot.settings.values import Value


def read_database_url(value: Value, home: Path, cwd: Path) -> str:
    file = home / "chital.db"
    if value:
        if not (match := re.fullmatch(r"(?i)sqlite:///(?!:memory:)([^?]+)", value.text())):
            raise value.error("must be sqlite:///PATH, as this version keeps its data only in a SQLite file")
        file = Value(value.name, value.origin, unquote(match[1]).replace("$", "$$")).path(cwd, {})
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")
