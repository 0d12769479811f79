"""The bot's folders as the engine knows them. They differ when the bot itself runs in a container."""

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
    """Reads and writes the disk. `folder` is ours, in a place that the engine can see."""

    def __init__(self, engine: DockerEngine, folder: Path) -> None:
        self.folder = folder.resolve()
        own = _own_container()
        self._volumes = engine.mounts_of(own) if own else None
        # The same in every process that shares the data folder, wherever each has mounted it.
        self.instance = hashlib.sha256(os.fsencode(self._required(self.folder))).hexdigest()[:16]
        shared_mounts.create(self.folder)

    def of(self, workspace: Workspace, read_only: bool) -> list[Mount]:
        shown = shared_mounts.read_only_mounts(self.folder, workspace, self._built_in())
        return [
            Mount(USER_DATA_DIR, str(self._required(workspace.root)), "bind", read_only=read_only),
            *(
                Mount(inner, str(self._required(ours)), "bind", read_only=True)
                for inner, ours in shown.items()
            ),
        ]

    def _outside(self, path: Path) -> Path | None:
        path = path.resolve()
        if self._volumes is None:
            return path
        top = next((above for above in (path, *path.parents) if above in self._volumes), None)
        return top and self._volumes[top] / path.relative_to(top)

    def _required(self, path: Path) -> Path:
        if outside := self._outside(path):
            return outside
        raise SandboxUnavailableError(
            f"The bot runs in a container, and Docker cannot share {path} with a sandbox. Put CHITAL_HOME in "
            "a volume or a bind mount."
        )

    def _built_in(self) -> Path:
        """The built-in skills, or a copy if they lie in the bot's image or perhaps outside a Mac's shares."""
        if sys.platform != "darwin" and self._outside(bundled.BUNDLED_SKILLS_DIR):
            return bundled.BUNDLED_SKILLS_DIR
        return shared_mounts.copy_of_skills(self.folder)


def _own_container() -> str | None:
    """Docker mounts /etc/hostname from a folder that is named for the container."""
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        if found := re.search(r"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ", mounts):
            return found[1]
    return None
