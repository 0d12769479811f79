"""The part of the data folder that holds what containers mount besides a conversation's own files."""

import hashlib
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from agent_core.common import bundled
from agent_core.common.workspace import SKILLS_DIR, Workspace
from agent_core.sandbox.host_mounts import TOOLBOX_PATH, account_files
from agent_core.sandbox.interface import SandboxUnavailableError

_OLD_COPY_SECONDS = 7 * 86400  # workers of the last release may use theirs during an upgrade


def create(shelf: Path) -> None:
    shelf.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shelf.mkdir(mode=0o700, exist_ok=True)


def read_only_mounts(shelf: Path, workspace: Workspace, built_in: Path) -> dict[str, Path]:
    """What to mount read-only, by its path inside. `built_in` is the built-in skills or a copy."""
    paths = {str(TOOLBOX_PATH): built_in / "_toolbox"}
    for name, folder in workspace.skills.items():
        if folder.is_dir():
            paths[f"{SKILLS_DIR}/{name}"] = built_in if folder == bundled.BUNDLED_SKILLS_DIR else folder
    return paths | {inner: _file(shelf, text) for inner, text in account_files(workspace.owner).items()}


def copy_of_skills(shelf: Path) -> Path:
    files = sorted((str(file), file.stat().st_mtime_ns) for file in bundled.BUNDLED_SKILLS_DIR.rglob("*.*"))
    copy = shelf / f"skills-{_digest(repr(files))}"
    if not copy.exists():
        for old in shelf.glob("skills-*"):
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_ctime > _OLD_COPY_SECONDS:
                    shutil.rmtree(old)
        with tempfile.TemporaryDirectory(prefix="skills-", dir=shelf) as draft:
            whole = shutil.copytree(bundled.BUNDLED_SKILLS_DIR, Path(draft, "whole"))
            with suppress(OSError):  # another worker was first
                whole.rename(copy)
    return copy


def write_error(error: OSError) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"The sandbox's own files could not be written ({error}). Check that CHITAL_HOME belongs to the "
        "bot's user, and that its disk has space."
    )


def _file(shelf: Path, text: str) -> Path:
    file = shelf / _digest(text)
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=shelf) as draft, suppress(FileExistsError):
            draft.write(text)
            draft.flush()
            os.fchmod(draft.fileno(), 0o644)
            file.hardlink_to(draft.name)
    return file


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
