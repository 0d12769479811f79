"""Measures the memory of a command's processes, and the deleted files that they keep open.

The exec server carries this file's text into a container, so it uses only the standard library.
"""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

WATCH_SECONDS = 0.05  # between two measurements

_MAX_PAUSE_SECONDS = 1.0
_INODE_BYTES = 1024  # the kernel's memory for an empty file in scratch space
_KILOBYTES = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_KILL_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class ProcessUsage(NamedTuple):
    """What a command's processes hold, in bytes."""

    memory: int = 0
    deleted_files: int = 0


def pause_after(work_seconds: float) -> float:
    """Return how long to wait after a measurement, so that measuring takes a small part of a core."""
    return min(max(WATCH_SECONDS, 5 * work_seconds), _MAX_PAUSE_SECONDS)


def descendants(ancestor: int) -> list[Path]:
    """Return the folders in /proc of all the processes below one."""
    children: dict[int, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = int((process / "stat").read_bytes().rpartition(b") ")[2].split()[1])
            children.setdefault(parent, []).append(int(process.name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return [Path(f"/proc/{pid}") for pid in found]


def measure(
    processes: Iterable[Path], folder: str, memory_limit: int, scratch: Sequence[str | Path] = ()
) -> ProcessUsage:
    """Measure processes by their folders in /proc. Deleted files count if they are on the disk of `folder`.

    Pages that processes share are at first counted for each of them, which is quick. Only if that is over
    the limit are they divided fairly.
    """
    living = [_living_thread(process) for process in processes]
    deleted, in_memory = _deleted_files(living, folder)
    in_memory += sum(map(_scratch_bytes, scratch))
    memory = 0
    # A child shares all of its parent's memory for a moment as it starts, so one fair count is not enough.
    for fair in (False, True, True):
        sizes = [_memory(process, fair) for process in living]
        memory = sum(private for private, _ in sizes) + max(sum(shared for _, shared in sizes), in_memory)
        if memory <= memory_limit:
            break
    return ProcessUsage(memory, deleted)


def memory_kills() -> int:
    """Return how many processes the kernel has killed for lack of memory in this container."""
    for counters in _KILL_COUNTERS:
        if found := re.search(rb"^oom_kill (\d+)", _read(Path(counters)), re.MULTILINE):
            return int(found[1])
    return 0


def _living_thread(process: Path) -> Path:
    """Return the process, or one of its threads if the first has exited, since that one shows nothing."""
    if b"RssAnon" not in _read(process / "status"):
        with suppress(OSError):
            return next((task for task in (process / "task").iterdir() if task.name != process.name), process)
    return process


def _memory(process: Path, fair: bool) -> tuple[int, int]:
    """Return a process's private and shared memory. Cached files are left out, as the kernel drops them."""
    if fair and b"Pss_Anon" in (sizes := _sizes(process / "smaps_rollup")):
        return sizes[b"Pss_Anon"] + sizes.get(b"SwapPss", 0), sizes.get(b"Pss_Shmem", 0)
    sizes = _sizes(process / "status")
    return sum(sizes.get(name, 0) for name in (b"RssAnon", b"VmSwap", b"VmPTE")), sizes.get(b"RssShmem", 0)


def _deleted_files(processes: Iterable[Path], folder: str) -> tuple[int, int]:
    """Return the size of the open files that have no name: those on the folder's disk, and in memory."""
    on_disk: dict[int, int] = {}
    in_memory: dict[int, int] = {}
    device = None
    with suppress(OSError):
        device = Path(folder).stat().st_dev
    for process in processes:
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    status = descriptor.stat()
                    if status.st_nlink or not stat.S_ISREG(status.st_mode):
                        continue
                    name = str(descriptor.readlink())
                    if name.startswith("/memfd:"):
                        in_memory[status.st_ino] = status.st_blocks * 512
                    elif status.st_dev == device or name.startswith("/mnt/user-data/"):
                        on_disk[status.st_ino] = status.st_blocks * 512
    return sum(on_disk.values()), sum(in_memory.values())


def _scratch_bytes(folder: str | Path) -> int:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return 0
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * _INODE_BYTES


def _sizes(file: Path) -> dict[bytes, int]:
    return {name: int(size) * 1024 for name, size in _KILOBYTES.findall(_read(file))}


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:  # the process has ended
        return b""
