"""Measures a conversation's folder and the free disk, and says how much more may be written."""

import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MB = 1024 * 1024
ENTRY_BYTES = 4096  # the least that a file, folder or link counts as, so that empty ones are limited too
MAX_FOLDER_DEPTH = 200  # measuring holds a descriptor for each level
MIN_FREE_INODES = 1000
UNMEASURABLE = sys.maxsize // 2  # the size of a folder that is nested too deeply

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CHANGED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ESTALE, errno.EACCES)  # since it was listed
_QUICK_SECONDS = 0.005
_TRUSTED_SECONDS = 120.0
_REMEMBERED_FOLDERS = 256


class _Measurement(NamedTuple):
    size: int
    disk_used: int
    at: float


_slow_folders: dict[Path, _Measurement] = {}
_slow_folders_lock = threading.Lock()


class Room(NamedTuple):
    """How many more bytes may be written, and why no more."""

    size: int
    reason: str


@dataclass(frozen=True)
class DiskLimits:
    """What one conversation's folder may hold, and how much of the disk stays free for the database."""

    folder_mb: int
    reserve_mb: int

    def room(self, folder: Path, wanted: int = 0) -> Room:
        """Return the room in a conversation's folder. `wanted` is how much the caller hopes to write."""
        return min(self.room_under_cap(folder, wanted), self.room_on_disk(folder))

    def room_under_cap(self, folder: Path, wanted: int = 0) -> Room:
        size = folder_size(folder, self.folder_mb * MB - wanted)
        return Room(self.folder_mb * MB - size, self.folder_reason(size))

    def room_on_disk(self, folder: Path) -> Room:
        return Room(free_bytes(folder) - self.reserve_mb * MB, self.reserve_reason())

    def folder_reason(self, size: int) -> str:
        if size >= UNMEASURABLE:
            return (
                f"this conversation's folders are nested more than {MAX_FOLDER_DEPTH} deep, which counts as "
                "full. Delete the deep folders"
            )
        return (
            f"this conversation's files may take {self.folder_mb:,} MB of disk (sandbox.disk_mb), and they "
            f"take {size / MB:,.1f} MB. Delete files that are no longer needed"
        )

    def reserve_reason(self) -> str:
        return (
            f"the bot's disk is nearly full, and its last {self.reserve_mb:,} MB are kept for the database "
            "(sandbox.reserve_mb). Delete files that are no longer needed, or ask the bot's admin for space"
        )


def free_bytes(folder: Path) -> int:
    """Return the free space on a folder's disk. A disk that can hold hardly any more files has none."""
    disk = os.statvfs(folder)
    return 0 if disk.f_files and disk.f_favail < MIN_FREE_INODES else disk.f_bavail * disk.f_frsize


def folder_size(folder: Path, limit: int, trusted_seconds: float = _TRUSTED_SECONDS) -> int:
    """Return the disk space that a folder takes. Well below `limit`, this may be an estimate.

    A folder of very many files is slow to measure. So its last size is trusted for a while, and all that
    the whole disk has gained since then is added to it.
    """
    try:
        disk = os.statvfs(folder)
    except FileNotFoundError:
        return 0
    disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * ENTRY_BYTES
    began = time.monotonic()
    if (last := _slow_folders.get(folder)) and began - last.at < trusted_seconds:
        estimate = last.size + max(0, disk_used - last.disk_used)
        if estimate < limit * 3 // 4:
            return estimate
    work_began = time.thread_time()
    size = _measure(folder)
    with _slow_folders_lock:
        _slow_folders.pop(folder, None)
        if time.thread_time() - work_began > _QUICK_SECONDS:
            _slow_folders[folder] = _Measurement(size, disk_used, began)
        if len(_slow_folders) > _REMEMBERED_FOLDERS:
            del _slow_folders[next(iter(_slow_folders))]
    return size


def _measure(top: Path) -> int:
    """Add up a folder that a command may be changing. No link is followed."""
    total, seen = 0, set()
    levels: list[tuple[int, Iterator[str]]] = []

    def enter(name: str | Path, parent: int | None) -> None:
        nonlocal total
        folder = _open_folder(name, parent)
        subfolders: list[str] = []
        levels.append((folder, iter(subfolders)))
        with os.scandir(folder) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                size, is_folder = max(status.st_blocks * 512, ENTRY_BYTES), stat.S_ISDIR(status.st_mode)
                if is_folder or status.st_nlink > 1 or size > MB:  # a hard link, or moved while we measure
                    if status.st_ino in seen:
                        size, is_folder = ENTRY_BYTES, False
                    seen.add(status.st_ino)
                total += size
                if is_folder:
                    subfolders.append(entry.name)

    def try_to_enter(name: str | Path, parent: int | None) -> None:
        try:
            enter(name, parent)
        except OSError as error:
            if error.errno not in _CHANGED:
                raise

    try:
        try_to_enter(top, None)
        while levels:
            folder, subfolders = levels[-1]
            if (name := next(subfolders, None)) is None:
                os.close(levels.pop()[0])
            elif len(levels) > MAX_FOLDER_DEPTH:
                return UNMEASURABLE
            else:
                try_to_enter(name, folder)
    finally:
        for folder, _ in levels:
            os.close(folder)
    return total


def _open_folder(name: str | Path, parent: int | None) -> int:
    """Open a folder. One that a command has locked is unlocked, or its files would not be counted."""
    if os.geteuid() != 0:
        mode = os.lstat(name, dir_fd=parent).st_mode
        if stat.S_ISDIR(mode) and mode & 0o500 != 0o500:
            with suppress(ValueError, PermissionError):  # a link was swapped in, or it is another user's
                os.chmod(name, stat.S_IMODE(mode) | 0o500, dir_fd=parent, follow_symlinks=False)
    return os.open(name, _FOLDER, dir_fd=parent)
