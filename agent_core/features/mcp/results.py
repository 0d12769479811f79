"""Turns an MCP call's result into text for the model. Pictures and other binary data are saved as files."""

import base64
import json
import mimetypes
from collections.abc import Callable
from typing import Any

from agent_core.common import secret_shapes
from agent_core.common.workspace import Workspace, WorkspaceError


def render(result: dict[str, Any], redact: Callable[[Any], Any], workspace: Workspace, stem: str) -> str:
    """Return the result as text. Files are saved under names that begin with the workspace path `stem`."""

    def save(encoded: str, media_type: str, number: int) -> str:
        path = f"{stem}-{number}{mimetypes.guess_extension(media_type.partition(';')[0]) or '.bin'}"
        try:
            data = redact(base64.b64decode(encoded).decode("latin-1")).encode("latin-1")
            data = secret_shapes.mask_file(data)
            with workspace.open(path, "wb", len(data)) as file:
                file.write(data)
        except ValueError:
            return "[The server sent a file that is not valid base64.]"
        except (WorkspaceError, OSError) as error:  # the call has run, and must not look as if it had not
            return f"[The server sent a file that could not be saved. {error}]"
        return f"[A file ({media_type or 'unknown type'}, {len(data):,} bytes) was saved as {path}]"

    parts, texts = [], []
    for number, block in enumerate(result.get("content", ()), 1):
        match block.get("resource", block):
            case {"text": str(text), **rest}:
                parts.append(f"[{rest['uri']}]\n{text}" if "uri" in rest else text)
                texts.append(text)
            case {"data": str(encoded), **rest} | {"blob": str(encoded), **rest}:
                parts.append(save(encoded, str(rest.get("mimeType", "")), number))
            case {"uri": uri, **rest}:
                parts.append(f"[Link: {rest.get('name', '')} {uri}]")
    if (structured := result.get("structuredContent")) is not None and not _repeats_text(structured, texts):
        parts.append(json.dumps(redact(structured), ensure_ascii=False))
    return secret_shapes.mask(redact("\n\n".join(parts))) or "(no output)"


def _repeats_text(structured: object, texts: list[str]) -> bool:
    """Return whether the structured content only repeats the text blocks.

    The Python SDK wraps any value that is not an object in `result`, and sends a list as one text per item.
    """
    values = [_parsed(text) for text in texts]
    wrapped = [{"result": value} for value in (*texts, *values, texts, values)] if texts else []
    return structured in (*values, *wrapped)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
