"""Translates the bot's folders to the engine's paths, which differ if the bot runs in a container."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from docker.types import Mount

from agent_core.common import bundled
from agent_core.common.workspace import USER_DATA_DIR, Workspace
from agent_core.sandbox import shared_mounts
from agent_core.sandbox.docker.engine import DockerEngine
from agent_core.sandbox.interface import SandboxUnavailableError


class DockerMounts:
    """Builds a container's mounts, using the disk.

    `folder` is ours, and the engine must be able to see it.
    """

    def __init__(self, engine: DockerEngine, folder: Path) -> None:
        self.folder = folder.resolve()
        own = _own_container()
        self._volumes = engine.mounts_of(own) if own else None
        # The same in every process that shares the data folder, wherever each has mounted it.
        self.instance = hashlib.sha256(os.fsencode(self._require_engine_path(self.folder))).hexdigest()[:16]
        shared_mounts.create(self.folder)

    def of(self, workspace: Workspace, read_only: bool) -> list[Mount]:
        """Return the mounts of a container for this workspace."""
        paths = shared_mounts.read_only_mounts(self.folder, workspace, self._built_in())
        return [
            Mount(USER_DATA_DIR, str(self._require_engine_path(workspace.root)), "bind", read_only=read_only),
            *(
                Mount(inner, str(self._require_engine_path(ours)), "bind", read_only=True)
                for inner, ours in paths.items()
            ),
        ]

    def _engine_path(self, path: Path) -> Path | None:
        path = path.resolve()
        if self._volumes is None:
            return path
        top = next((above for above in (path, *path.parents) if above in self._volumes), None)
        return top and self._volumes[top] / path.relative_to(top)

    def _require_engine_path(self, path: Path) -> Path:
        if outside := self._engine_path(path):
            return outside
        raise SandboxUnavailableError(
            f"The bot runs in a container, and Docker cannot share {path} with a sandbox. Put CHITAL_HOME in "
            "a volume or a bind mount."
        )

    def _built_in(self) -> Path:
        """Return the built-in skills, or a copy if they are in the bot's image or on a Mac."""
        if sys.platform != "darwin" and self._engine_path(bundled.BUNDLED_SKILLS_DIR):
            return bundled.BUNDLED_SKILLS_DIR
        return shared_mounts.copy_of_skills(self.folder)


def _own_container() -> str | None:
    """Return the id of the bot's own container, from the path of Docker's /etc/hostname mount."""
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        if found := re.search(r"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ", mounts):
            return found[1]
    return None
