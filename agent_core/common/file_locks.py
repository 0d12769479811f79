"""Locks that the kernel frees when their process dies, however it dies."""

import fcntl
import hashlib
import secrets
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path) -> BinaryIO | None:
    """The lock lasts until the file is closed. None if somebody else holds it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


class LeaseOwner:
    """This process as a holder of leases. A lock proves it alive, since process ids are used again.

    If other machines share the folder, their locks may not show here, so they count as alive.
    """

    def __init__(self, folder: Path, *, shared: bool = False) -> None:
        self._folder = folder
        self._kin = f"owner-{_mount(folder)}-" if shared else "owner-"
        self.name = self._kin + secrets.token_hex(8)
        new = folder / f"new-{self.name}"  # unlocked under its real name, it would pass for dead
        self._lock = new.open("xb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        new.rename(folder / self.name)

    def sees_alive(self, name: str) -> bool:
        if not name.startswith(self._kin):
            return (self._folder / name).exists()
        try:
            with (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def sees_dead(self, name: str) -> bool:
        """An owner that left no file here is neither: only its lease's expiry can tell."""
        return (self._folder / name).exists() and not self.sees_alive(name)

    def dead_peers(self) -> list[str]:
        return [file.name for file in self._folder.glob("owner-*") if self.sees_dead(file.name)]

    def forget(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        self.forget(self.name)
        self._lock.close()


def _mount(folder: Path) -> str:
    """Alike for processes that reach the folder through one file system of one kernel, in containers too."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = secrets.token_hex(8)
    return hashlib.sha256(f"{boot} {folder.stat().st_dev}".encode()).hexdigest()[:12]
