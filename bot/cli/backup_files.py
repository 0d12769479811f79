"""Packs the data folder's files into an archive, and unpacks them.

A command may change its conversation's folder at any moment, so each name is opened relative to an open
folder, and no link is followed. A link there is kept as a link, and restored after everything else.

Hard links and holes take no disk space, so they must take none in the archive. A member's comment marks them.
"""

import calendar
import contextlib
import errno
import os
import re
import shutil
import stat
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from agent_core.common.data_folder import DataFolder

FOLDERS = ("conversations", "sent", "skills", "staged-skills", "disabled-skills")
TOP_LEVEL_FILES = ("adopted-skills.json",)
PREFIX = "files/"
MAX_PATH_DEPTH = 100
MAX_PATH_BYTES = 3_000  # leaves room for the data folder's own path
CHUNK_BYTES = 2**20

_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ZIP_TIMES = (315_532_800, 4_354_819_198)  # 1980 to 2107
_CHANGED_ERRNOS = (errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.EINVAL, errno.ENOTDIR)  # since it was listed
_HARD_LINK = b"hard link"  # the member holds the name of an earlier one
_SPARSE = b"sparse"  # it holds extents, each after its offset and length; an empty one marks the file's end
_EXTENT_HEADER = struct.Struct(">QI")

PathParts = tuple[str, ...]
HardLinkIndex = dict[tuple[object, ...], str]  # the members of files that have hard links


def pack(archive: ZipFile, home: DataFolder) -> Iterator[str]:
    """Add the data folder's files to the archive. Yield each one that is left out, with the reason."""
    packed: HardLinkIndex = {}
    for name in FOLDERS:
        if (home.root / name).exists():
            with _closing(os.open(home.root / name, os.O_RDONLY | os.O_DIRECTORY)) as folder:
                yield from _pack_folder(archive, folder, (name,), packed)
    with _closing(os.open(home.root, os.O_RDONLY | os.O_DIRECTORY)) as root:
        for name in TOP_LEVEL_FILES:
            with contextlib.suppress(FileNotFoundError):
                yield from _pack_entry(archive, root, (name,), packed)


def _pack_folder(archive: ZipFile, folder: int, parent: PathParts, packed: HardLinkIndex) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        names = (*parent, name)
        try:
            if _too_deep(names):
                yield f"{'/'.join(names)[:200]!r}: its path is too deep or too long"
            else:
                yield from _pack_entry(archive, folder, names, packed)
        except OSError as error:
            if error.errno == errno.EACCES and names[0] == "conversations":  # its top folder too
                yield f"{'/'.join(names)!r}: a command has made it unreadable"
            elif error.errno not in _CHANGED_ERRNOS:
                raise


def _pack_entry(archive: ZipFile, folder: int, names: PathParts, packed: HardLinkIndex) -> Iterator[str]:
    status = os.lstat(names[-1], dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        if _is_sandboxed(names):
            archive.writestr(_member(names, status), os.fsencode(os.readlink(names[-1], dir_fd=folder)))
        else:
            yield f"{'/'.join(names)!r}: it is a link"
    elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):  # a pipe or a socket holds nothing
        with _closing(os.open(names[-1], _READ_FLAGS, dir_fd=folder)) as opened:
            status = os.fstat(opened)
            if stat.S_ISDIR(status.st_mode):
                archive.writestr(_member(names, status), b"")
                yield from _pack_folder(archive, opened, names, packed)
            elif stat.S_ISREG(status.st_mode):
                _pack_file(archive, opened, names, status, packed)


def _pack_file(
    archive: ZipFile, file: int, names: PathParts, status: os.stat_result, packed: HardLinkIndex
) -> None:
    member, size = _member(names, status), status.st_size  # it may grow for ever
    if status.st_nlink > 1 and _is_sandboxed(names):
        identity = (names[1], status.st_dev, status.st_ino, status.st_mtime_ns)  # an inode may be used again
        if (first := packed.setdefault(identity, member.filename)) != member.filename:
            member.comment = _HARD_LINK
            archive.writestr(member, first)
            return
    if status.st_blocks * 512 < size / 2 and os.lseek(file, 0, os.SEEK_HOLE) < size:
        member.comment = _SPARSE
    with archive.open(member, "w") as content:
        if member.comment == _SPARSE:
            for offset, extent in _extents(file, size):
                content.write(_EXTENT_HEADER.pack(offset, len(extent)) + extent)
            content.write(_EXTENT_HEADER.pack(size, 0))
        else:
            offset = 0
            while chunk := os.pread(file, min(size - offset, CHUNK_BYTES), offset):
                offset += content.write(chunk)


def _extents(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and content of each part of a sparse file that is not a hole."""
    offset = 0
    try:
        while (offset := os.lseek(file, offset, os.SEEK_DATA)) < size:
            end = min(os.lseek(file, offset, os.SEEK_HOLE), offset + CHUNK_BYTES, size)
            if not (extent := os.pread(file, end - offset, offset)):
                return
            yield offset, extent
            offset += len(extent)
    except OSError as error:
        if error.errno != errno.ENXIO:  # the rest is a hole
            raise


def _member(names: PathParts, status: os.stat_result) -> ZipInfo:
    """Create a file's zip entry. Names in a zip are Unicode, so any other byte is written as %XX."""
    name = re.sub("[%\udc80-\udcff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", "/".join(names))
    when = time.gmtime(min(max(status.st_mtime, _ZIP_TIMES[0]), _ZIP_TIMES[1]))
    member = ZipInfo(PREFIX + name + "/" * stat.S_ISDIR(status.st_mode), when[:6])
    member.external_attr, member.compress_type = (status.st_mode & 0xFFFF) << 16, ZIP_DEFLATED
    member.file_size = status.st_size
    return member


def unpack(archive: ZipFile, into: Path) -> None:
    """Extract the files into a new folder that nothing else writes to.

    Raises BadZipFile for a member that does not belong in a data folder.
    """
    links: list[tuple[Path, str]] = []
    files: dict[str, PathParts] = {}
    for member in archive.infolist():
        if not member.filename.startswith(PREFIX):
            continue
        names, mode = _path_parts(member), member.external_attr >> 16
        path = into.joinpath(*names)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode) and _is_sandboxed(names) and member.file_size < 4096:
                links.append((path, os.fsdecode(archive.read(member))))
            elif member.is_dir():
                path.mkdir(exist_ok=True)
                path.chmod(mode & 0o777 | 0o700)
            elif member.comment == _HARD_LINK:
                with archive.open(member) as source:
                    first = files.get(source.read(4 * MAX_PATH_BYTES).decode(), ())
                if not _is_sandboxed(names) or first[:2] != names[:2]:
                    raise BadZipFile(f"{member.filename[:200]!r} is linked to no file of its conversation")
                path.hardlink_to(into.joinpath(*first))
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                with archive.open(member) as source, path.open("xb") as file:
                    if member.comment == _SPARSE:
                        _write_extents(source, file)
                    else:
                        shutil.copyfileobj(source, file, CHUNK_BYTES)
                files[member.filename] = names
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


def _write_extents(source: IO[bytes], file: IO[bytes]) -> None:
    while len(head := source.read(_EXTENT_HEADER.size)) == _EXTENT_HEADER.size:
        offset, length = _EXTENT_HEADER.unpack(head)
        file.seek(offset)
        if not length:
            file.truncate()
            return
        file.write(source.read(min(length, CHUNK_BYTES)))
    raise BadZipFile("a sparse file is cut short")


def _path_parts(member: ZipInfo) -> PathParts:
    """Split a member's path into its parts, and refuse a path outside the folders that are backed up."""
    path = unquote(member.filename.removeprefix(PREFIX).removesuffix("/"), errors="surrogateescape")
    names = tuple(path.split("/"))
    if path in TOP_LEVEL_FILES and not member.is_dir():
        return names
    if names[0] not in FOLDERS or {"", ".", ".."} & set(names) or "\0" in path or _too_deep(names):
        raise BadZipFile(f"{member.filename[:200]!r} has no place in the data folder")
    if len(names) == 1 and not member.is_dir():
        raise BadZipFile(f"{member.filename!r} is not a folder")
    return names


def chown_workspace(home: DataFolder, conversation_id: str) -> None:
    """Give a conversation's files to its own user, as whom its commands run when the bot is root."""
    workspace = home.workspace(conversation_id)
    if os.geteuid() == 0:
        for _, folders, files, folder in os.fwalk(workspace.root):
            for name in (".", *folders, *files):
                os.chown(name, *workspace.owner, dir_fd=folder, follow_symlinks=False)


def _is_sandboxed(names: PathParts) -> bool:
    return names[0] == "conversations" and len(names) > 2


def _too_deep(names: PathParts) -> bool:
    return len(names) > MAX_PATH_DEPTH or len(os.fsencode("/".join(names))) > MAX_PATH_BYTES


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
