"""The data folder's files, into an archive and out of it.

A command may change its conversation's folder at any moment, so each name is opened relative to an open
folder, and no link is followed. A link there is kept as a link, and restored after everything else.
"""

import calendar
import contextlib
import errno
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from agent_core.home import Home

FOLDERS = ("conversations", "sent", "skills", "staged-skills", "disabled-skills")
LOOSE_FILES = ("adopted-skills.json",)
PREFIX = "files/"
DEEPEST = 100
LONGEST_PATH = 3_000  # bytes; leaves room for the data folder's own path
CHUNK = 2**20

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ZIP_TIMES = (315_532_800, 4_354_819_198)  # 1980 to 2107
_CHANGED = (errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.EINVAL, errno.ENOTDIR)  # since it was listed

Names = tuple[str, ...]


def pack(archive: ZipFile, home: Home) -> Iterator[str]:
    """Yields what it has to leave out, and why."""
    for name in FOLDERS:
        if (home.root / name).exists():
            with _closing(os.open(home.root / name, os.O_RDONLY | os.O_DIRECTORY)) as folder:
                yield from _pack_folder(archive, folder, (name,))
    with _closing(os.open(home.root, os.O_RDONLY | os.O_DIRECTORY)) as root:
        for name in LOOSE_FILES:
            with contextlib.suppress(FileNotFoundError):
                yield from _pack_entry(archive, root, (name,))


def _pack_folder(archive: ZipFile, folder: int, above: Names) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        names = (*above, name)
        try:
            if _too_deep(names):
                yield f"{'/'.join(names)[:200]!r}: its path is too deep or too long"
            else:
                yield from _pack_entry(archive, folder, names)
        except OSError as error:
            if error.errno == errno.EACCES and _is_sandboxed(names):
                yield f"{'/'.join(names)!r}: a command has made it unreadable"
            elif error.errno not in _CHANGED:
                raise


def _pack_entry(archive: ZipFile, folder: int, names: Names) -> Iterator[str]:
    status = os.lstat(names[-1], dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        if _is_sandboxed(names):
            archive.writestr(_member(names, status), os.fsencode(os.readlink(names[-1], dir_fd=folder)))
        else:
            yield f"{'/'.join(names)!r}: it is a link"
    elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):  # a pipe or a socket holds nothing
        with _closing(os.open(names[-1], _READ, dir_fd=folder)) as opened:
            status = os.fstat(opened)
            if stat.S_ISDIR(status.st_mode):
                archive.writestr(_member(names, status), b"")
                yield from _pack_folder(archive, opened, names)
            elif stat.S_ISREG(status.st_mode):
                with archive.open(_member(names, status), "w") as member:
                    left = status.st_size  # it may grow for ever
                    while chunk := os.read(opened, min(left, CHUNK)):
                        left -= member.write(chunk)


def _member(names: Names, status: os.stat_result) -> ZipInfo:
    """A zip's names are Unicode, so any other byte is spelled %XX."""
    name = re.sub("[%\udc80-\udcff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", "/".join(names))
    when = time.gmtime(min(max(status.st_mtime, _ZIP_TIMES[0]), _ZIP_TIMES[1]))
    member = ZipInfo(PREFIX + name + "/" * stat.S_ISDIR(status.st_mode), when[:6])
    member.external_attr, member.compress_type = (status.st_mode & 0xFFFF) << 16, ZIP_DEFLATED
    member.file_size = status.st_size
    return member


def unpack(archive: ZipFile, into: Path) -> None:
    """Into a new folder that nothing else writes to. Raises BadZipFile at a member that is out of place."""
    links = []
    for member in archive.infolist():
        if not member.filename.startswith(PREFIX):
            continue
        names, mode = _names(member), member.external_attr >> 16
        path = into.joinpath(*names)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode) and _is_sandboxed(names) and member.file_size < 4096:
                links.append((path, os.fsdecode(archive.read(member))))
            elif member.is_dir():
                path.mkdir(exist_ok=True)
                path.chmod(mode & 0o777 | 0o700)
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                with archive.open(member) as source, path.open("xb") as file:
                    shutil.copyfileobj(source, file, CHUNK)
                path.chmod(mode & 0o777 | 0o400)
                os.utime(path, (calendar.timegm(member.date_time),) * 2)
            else:
                raise BadZipFile(f"{member.filename[:200]!r} is not a plain file")
        except (FileExistsError, NotADirectoryError):
            raise BadZipFile(f"{member.filename[:200]!r} is in the way of another member") from None
    for path, target in links:  # every folder is there by now, so no link can become one
        try:
            path.symlink_to(target)
        except FileExistsError:
            raise BadZipFile(f"the link {path.name!r} is in the way of another member") from None


def _names(member: ZipInfo) -> Names:
    path = unquote(member.filename.removeprefix(PREFIX).removesuffix("/"), errors="surrogateescape")
    names = tuple(path.split("/"))
    if path in LOOSE_FILES and not member.is_dir():
        return names
    if names[0] not in FOLDERS or {"", ".", ".."} & set(names) or "\0" in path or _too_deep(names):
        raise BadZipFile(f"{member.filename[:200]!r} has no place in the data folder")
    if len(names) == 1 and not member.is_dir():
        raise BadZipFile(f"{member.filename!r} is not a folder")
    return names


def hand_over(home: Home, conversation_id: str) -> None:
    """Under root, a conversation's commands run as a user of its own, who must own its files."""
    workspace = home.workspace(conversation_id)
    if os.geteuid() == 0:
        for _, folders, files, folder in os.fwalk(workspace.root):
            for name in (".", *folders, *files):
                os.chown(name, *workspace.owner, dir_fd=folder, follow_symlinks=False)


def _is_sandboxed(names: Names) -> bool:
    return names[0] == "conversations" and len(names) > 2


def _too_deep(names: Names) -> bool:
    return len(names) > DEEPEST or len(os.fsencode("/".join(names))) > LONGEST_PATH


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
