"""Encodes an image file for a model's request."""

import base64

import filetype

from agent_core.common.workspace import Workspace, WorkspaceError

MAX_IMAGE_MB = 10
IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def data_url(workspace: Workspace, path: str) -> str:
    """Read an image as a data URL. Raises WorkspaceError if it is too large or of another type."""
    with workspace.open(path, "rb") as file:
        data = file.read(MAX_IMAGE_MB * 2**20 + 1)
    if (media_type := filetype.guess_mime(data)) not in IMAGE_MEDIA_TYPES:
        raise WorkspaceError(f"{path} is not a PNG, JPEG, GIF or WebP image. Convert it first.")
    if len(data) > MAX_IMAGE_MB * 2**20:
        raise WorkspaceError(f"{path} is over {MAX_IMAGE_MB} MB. Scale it down first.")
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
