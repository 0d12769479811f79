"""Finds the files that a model names in its prose."""

import contextlib
import posixpath
import re
from collections.abc import Collection
from urllib.parse import unquote

from agent_core.common.workspace import USER_DATA_DIR, WORKING_DIR, Workspace, WorkspaceError

_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_EXTENSION = r"\.[A-Za-z0-9]{1,16}"
# Only quotes can show that a space belongs to a name. Chinese runs on after a path without one.
_QUOTED_PATH = rf"(?<=[`\"<]){USER_DATA_DIR}/[^\n`\"<>*]{{1,300}}{_EXTENSION}(?=[`\">])"
_BARE_PATH = rf"{USER_DATA_DIR}/(?:(?!{USER_DATA_DIR})[^\s`'\"*<>()\[\]|，。；：、（）]){{1,300}}{_EXTENSION}"
_PATH = re.compile(f"{_QUOTED_PATH}|{_BARE_PATH}")


def find_in_text(text: str, folder: str, known: Collection[str] = ()) -> list[str]:
    """Return the paths under `folder` that the text names outside code blocks, except the `known` ones."""
    prose = _FENCED.sub("", text)
    for path in sorted(known, key=len, reverse=True):  # or the pattern could match a part of one
        prose = re.sub(rf"{re.escape(path)}(?!\.?[A-Za-z0-9])", " ", prose)
    found = dict.fromkeys(absolute(unquote(path)) for path in _PATH.findall(prose))
    return [path for path in found if path.startswith(f"{folder}/") and path not in known]


def absolute(path: str) -> str:
    """Resolve a sandbox path against the working folder."""
    return posixpath.normpath(posixpath.join(WORKING_DIR, path))


def existing_files(workspace: Workspace, named: list[str]) -> list[str]:
    """Return those of the paths that are files."""
    found = []
    for path in named:
        with contextlib.suppress(WorkspaceError), workspace.open(path, "rb"):
            found.append(path)
    return found
