"""Prepares the shared files that containers mount read-only: skills, the toolbox and account files."""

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


def create(shared_dir: Path) -> None:
    shared_dir.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shared_dir.mkdir(mode=0o700, exist_ok=True)


def read_only_mounts(shared_dir: Path, workspace: Workspace, built_in: Path) -> dict[str, Path]:
    """Return what to mount read-only, by its path inside. `built_in` is the built-in skills or a copy."""
    paths = {str(TOOLBOX_PATH): built_in / "_toolbox"}
    for name, folder in workspace.skills.items():
        if folder.is_dir():
            paths[f"{SKILLS_DIR}/{name}"] = built_in if folder == bundled.BUNDLED_SKILLS_DIR else folder
    return paths | {inner: _file(shared_dir, text) for inner, text in account_files(workspace.owner).items()}


def copy_of_skills(shared_dir: Path) -> Path:
    """Return an up-to-date copy of the built-in skills, and delete old copies when a new one is made."""
    files = sorted((str(file), file.stat().st_mtime_ns) for file in bundled.BUNDLED_SKILLS_DIR.rglob("*.*"))
    copy = shared_dir / f"skills-{_digest(repr(files))}"
    if not copy.exists():
        for old in shared_dir.glob("skills-*"):
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_ctime > _OLD_COPY_SECONDS:
                    shutil.rmtree(old)
        with tempfile.TemporaryDirectory(prefix="skills-", dir=shared_dir) as draft:
            whole = shutil.copytree(bundled.BUNDLED_SKILLS_DIR, Path(draft, "whole"))
            with suppress(OSError):  # another worker was first
                whole.rename(copy)
    return copy


def write_error(error: OSError) -> SandboxUnavailableError:
    """Return the error to raise when the shared files cannot be written."""
    return SandboxUnavailableError(
        f"The sandbox's own files could not be written ({error}). Check that CHITAL_HOME belongs to the "
        "bot's user, and that its disk has space."
    )


def _file(shared_dir: Path, text: str) -> Path:
    file = shared_dir / _digest(text)
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=shared_dir) as draft, suppress(FileExistsError):
            draft.write(text)
            draft.flush()
            os.fchmod(draft.fileno(), 0o644)
            file.hardlink_to(draft.name)
    return file


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
