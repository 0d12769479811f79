"""The bot's folders as the engine knows them. They differ when the bot itself runs in a container."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from docker.types import Mount

from agent_core import bundled
from agent_core.sandbox.base import SandboxUnavailable
from agent_core.sandbox.docker.engine import Engine
from agent_core.sandbox.filesystem import SHARED, accounts
from agent_core.workspace import SKILLS, USER_DATA, Workspace

_OLD_COPY_SECONDS = 7 * 86400  # workers of the last release may use theirs during an upgrade


class Mounts:
    """Reads and writes the disk. `folder` is ours, in a place that the engine can see."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        self.folder = folder.resolve()
        own = _own_container()
        self._volumes = engine.mounts_of(own) if own else None
        # The same in every process that shares the data folder, wherever each has mounted it.
        self.instance = hashlib.sha256(os.fsencode(self._required(self.folder))).hexdigest()[:16]
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def of(self, workspace: Workspace, read_only: bool) -> list[Mount]:
        built_in = self._built_in()
        shown = {str(SHARED): built_in / "_toolbox"}
        for name, folder in workspace.skills.items():
            if folder.is_dir():
                shown[f"{SKILLS}/{name}"] = built_in if folder == bundled.SKILLS else folder
        for inner, text in accounts(workspace.owner).items():
            shown[inner] = self._file(text)
        return [
            Mount(USER_DATA, str(self._required(workspace.root)), "bind", read_only=read_only),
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
        raise SandboxUnavailable(
            f"The bot runs in a container, and Docker cannot share {path} with a sandbox. Put CHITAL_HOME in "
            "a volume or a bind mount."
        )

    def _built_in(self) -> Path:
        """The built-in skills, or a copy if they lie in the bot's image or perhaps outside a Mac's shares."""
        if sys.platform != "darwin" and self._outside(bundled.SKILLS):
            return bundled.SKILLS
        files = sorted((str(file), file.stat().st_mtime_ns) for file in bundled.SKILLS.rglob("*.*"))
        copy = self.folder / f"skills-{_digest(repr(files))}"
        if not copy.exists():
            for old in self.folder.glob("skills-*"):
                with suppress(FileNotFoundError):
                    if time.time() - old.stat().st_ctime > _OLD_COPY_SECONDS:
                        shutil.rmtree(old)
            with tempfile.TemporaryDirectory(prefix="skills-", dir=self.folder) as draft:
                whole = shutil.copytree(bundled.SKILLS, Path(draft, "whole"))
                with suppress(OSError):  # another worker was first
                    whole.rename(copy)
        return copy

    def _file(self, text: str) -> Path:
        file = self.folder / _digest(text)
        if not file.exists():
            with tempfile.NamedTemporaryFile("w", dir=self.folder) as draft, suppress(FileExistsError):
                draft.write(text)
                draft.flush()
                os.fchmod(draft.fileno(), 0o644)
                file.hardlink_to(draft.name)
        return file


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _own_container() -> str | None:
    """Docker mounts /etc/hostname from a folder that is named for the container."""
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        if found := re.search(r"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ", mounts):
            return found[1]
    return None
