"""Tells the model the first line of an attached table, so that it need not guess at the columns."""

import json
from collections.abc import Callable
from pathlib import Path

from agent_core.wording import spelled_out

MAX_LINE_BYTES = 400


def note(name: str, file: Path, redact: Callable[[str], str]) -> str:
    """Empty unless the whole line can be shown. It is quoted, as a file's words are data."""
    if not name.lower().endswith((".csv", ".tsv")):
        return ""
    with file.open("rb") as table:
        start = table.read(MAX_LINE_BYTES + 1)
    first = start.splitlines()[0] if start else b""
    try:
        line = first.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return ""
    if not line or "\0" in line or len(first) > MAX_LINE_BYTES:
        return ""
    return f"[Its first line: {spelled_out(json.dumps(redact(line), ensure_ascii=False))}]"
