"""Finds the file that a model probably meant, when it has the name right and the folder wrong."""

import contextlib
import posixpath

from agent_core.common.workspace import OUTPUTS_DIR, UPLOADS_DIR, WORKING_DIR, Workspace, WorkspaceError


def hint(workspace: Workspace, path: str) -> str:
    """Return a sentence that suggests another path, or "". The other file is never used automatically."""
    for other in (
        path,
        *(f"{folder}/{posixpath.basename(path)}" for folder in (OUTPUTS_DIR, WORKING_DIR, UPLOADS_DIR)),
    ):
        with contextlib.suppress(WorkspaceError), workspace.open(other, "rb"):
            return "" if other == path else f" Did you mean {other}?"
    return ""
