"""Reads a new skill's files from an archive, a folder on the host, or a folder in a workspace."""

import contextlib
import functools
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from agent_core.common.workspace import Workspace
from agent_core.features.skills.front_matter import SkillError

MAX_ENTRIES = 4_096
MAX_SKILL_MB = 100
MAX_PATH_DEPTH = 16

TOO_MANY_MESSAGE = f"It has over {MAX_ENTRIES:,} files and folders. Leave out what the skill does not need."
TOO_LARGE_MESSAGE = f"It holds over {MAX_SKILL_MB} MB. Leave out what the skill does not need."

# Files that tools leave behind are ignored. A .env would show its secrets to every sandbox.
_IGNORED = re.compile(r"\.git|\.env(\..*)?|\.venv|\.DS_Store|\._.*|__MACOSX|__pycache__")
_ZIP_ENTRY_SIGNATURE = b"PK\x01\x02"

PathParts = tuple[str, ...]


@dataclass(frozen=True)
class SkillSource:
    """The files of a skill that is not installed yet."""

    name: str  # for a skill whose header has none
    files: dict[PathParts, Callable[[], IO[bytes]]]  # a function that opens each checked path


def is_archive(name: str) -> bool:
    return name.lower().endswith(".skill")


@contextlib.contextmanager
def from_archive(file: IO[bytes], name: str) -> Iterator[SkillSource]:
    """Open a ZIP archive as a source. Raises SkillError if it is damaged, unsafe or too large."""
    if file.seek(0, os.SEEK_END) > MAX_SKILL_MB * 2**20:
        raise SkillError(TOO_LARGE_MESSAGE)
    file.seek(0)
    # ZipFile loads the whole index before it can be counted. Archives inside this one add a few signatures.
    if (
        sum(chunk.count(_ZIP_ENTRY_SIGNATURE) for chunk in iter(lambda: file.read(2**20), b""))
        > 10 * MAX_ENTRIES
    ):
        raise SkillError(TOO_MANY_MESSAGE)
    try:
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            yield SkillSource(Path(name).stem, _members(archive))
    except UnicodeDecodeError:
        raise SkillError("The names in the archive are not UTF-8. Pack it again with ASCII names.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        raise SkillError("It is not a ZIP archive, or is damaged. Zip the skill's folder again.") from None


def from_folder(folder: Path) -> SkillSource:
    def listing(names: PathParts) -> Iterator[tuple[str, bool]]:
        with os.scandir(folder.joinpath(*names)) as entries:
            yield from ((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)

    def read(names: PathParts) -> IO[bytes]:
        if not stat.S_ISREG(folder.joinpath(*names).lstat().st_mode):
            raise _not_regular_error(names)
        return folder.joinpath(*names).open("rb")

    return SkillSource(
        folder.resolve().name, {names: functools.partial(read, names) for names in _walk(listing)}
    )


def from_workspace(workspace: Workspace, path: str) -> SkillSource:
    def read(names: PathParts) -> IO[bytes]:
        return workspace.open("/".join((path, *names)), "rb")

    found = _walk(lambda names: workspace.listing("/".join((path, *names))))
    return SkillSource(Path(path).name, {names: functools.partial(read, names) for names in found})


def format_path(names: PathParts) -> str:
    return repr("/".join(names)[:200])


def _members(archive: zipfile.ZipFile) -> dict[PathParts, Callable[[], IO[bytes]]]:
    if len(archive.infolist()) > MAX_ENTRIES:
        raise SkillError(TOO_MANY_MESSAGE)
    files: dict[PathParts, Callable[[], IO[bytes]]] = {}
    for member in archive.infolist():
        path = member.filename.replace("\\", "/")  # as Windows PowerShell writes them
        names = tuple(name for name in path.removesuffix("/").split("/") if name != ".")
        if any(map(_IGNORED.fullmatch, names)):
            continue
        _check_path(names)
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _not_regular_error(names)
        # The other methods unpack a whole block at once, however large it turns out.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise SkillError("It has a password or an unusual compression. Pack it as a plain ZIP.")
        if names in files:
            raise SkillError(f"{format_path(names)} is in the archive twice. Zip the skill's folder again.")
        if names and not path.endswith("/"):
            files[names] = functools.partial(archive.open, member)
    return files


def _walk(listing: Callable[[PathParts], Iterable[tuple[str, bool]]]) -> list[PathParts]:
    files: list[PathParts] = []
    folders: list[PathParts] = [()]
    for folder in folders:  # which grows as we go
        for name, is_folder in listing(folder):
            if not _IGNORED.fullmatch(name):
                _check_path((*folder, name))
                (folders if is_folder else files).append((*folder, name))
            if len(files) + len(folders) > MAX_ENTRIES:
                raise SkillError(TOO_MANY_MESSAGE)
    return files


def _check_path(names: PathParts) -> None:
    if len(names) > MAX_PATH_DEPTH:
        raise SkillError(f"{format_path(names)} lies over {MAX_PATH_DEPTH} folders deep. Move it up.")
    if any(name in ("", "..") or ":" in name or not name.isprintable() for name in names):
        raise SkillError(
            f"The path {format_path(names)} is not allowed. Use relative paths, with no '..', ':' or "
            "control characters."
        )


def _not_regular_error(names: PathParts) -> SkillError:
    return SkillError(f"{format_path(names)} is a link, or not a regular file. Put a copy there instead.")
