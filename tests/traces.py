"""Searches all that a bot has stored."""

import subprocess

from agent_core.db.full_text_tables import INDEXES
from agent_core.db.tables import metadata


def traces(stage, *words):
    """Return the tables, and the files of the data folder, that hold any of the words in any case."""
    places = {
        name: str(stage.rows(f"SELECT * FROM {name}")).encode() for name in (*metadata.tables, *INDEXES)
    }
    files = {str(path.relative_to(stage.home)): path for path in stage.home.rglob("*") if path.is_file()}
    places |= {name: name.encode() + _read(path) for name, path in files.items()}
    return {name for name, data in places.items() if any(word.encode() in data.lower() for word in words)}


def _read(path):
    """Read in another process. Closing a file here would drop the locks that SQLite holds on it."""
    return subprocess.run(["cat", path], capture_output=True, check=False).stdout
