"""Shows the model the first lines of an attached CSV or TSV file, so that it need not guess the columns."""

import json
from collections.abc import Callable
from pathlib import Path

from agent_core.common.translation import escape_invisible

MAX_SHOWN_BYTES = 400
MAX_SHOWN_LINES = 2  # given the first alone, a small model may read it as a row of data


def note(name: str, file: Path, redact: Callable[[str], str]) -> str:
    """Return a note with a table's first whole lines, or "".

    They are quoted, because a file's text is data.
    """
    if not name.lower().endswith((".csv", ".tsv")):
        return ""
    with file.open("rb") as table:
        start = table.read(MAX_SHOWN_BYTES + 1)
    lines = start.splitlines()
    whole = lines[:-1] if len(start) > MAX_SHOWN_BYTES else lines
    try:
        text = b"\n".join(whole[:MAX_SHOWN_LINES]).decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return ""
    if not text or "\0" in text:
        return ""
    shown = redact(text) + ("\n…" if len(lines) > len(whole[:MAX_SHOWN_LINES]) else "")
    return f"[It begins: {escape_invisible(json.dumps(shown, ensure_ascii=False))}]"
