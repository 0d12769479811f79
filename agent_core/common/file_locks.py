"""File locks that show whether a process is alive. The kernel frees them however the process dies."""

import fcntl
import hashlib
import secrets
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path) -> BinaryIO | None:
    """Lock a file until the returned object is closed. Return None if somebody else holds the lock."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


class LeaseOwner:
    """This process as a holder of leases. A file lock proves it alive, since process ids are reused.

    If other machines share the folder, their locks may not show here, so they count as alive.
    """

    def __init__(self, folder: Path, *, shared: bool = False) -> None:
        self._folder = folder
        self._local_prefix = f"owner-{_mount_id(folder)}-" if shared else "owner-"
        self.name = self._local_prefix + secrets.token_hex(8)
        new = folder / f"new-{self.name}"  # unlocked under its real name, it would look dead
        self._lock = new.open("xb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        new.rename(folder / self.name)

    def sees_alive(self, name: str) -> bool:
        """Return whether an owner holds its lock. For another machine's, its file is enough."""
        if not name.startswith(self._local_prefix):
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
        """Return whether an owner left its file unlocked. With no file, only its lease's expiry decides."""
        return (self._folder / name).exists() and not self.sees_alive(name)

    def dead_peers(self) -> list[str]:
        return [file.name for file in self._folder.glob("owner-*") if self.sees_dead(file.name)]

    def forget(self, name: str) -> None:
        """Delete an owner's lock file."""
        (self._folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        self.forget(self.name)
        self._lock.close()


def _mount_id(folder: Path) -> str:
    """Return an id shared by processes that reach the folder through one kernel and file system."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = secrets.token_hex(8)
    return hashlib.sha256(f"{boot} {folder.stat().st_dev}".encode()).hexdigest()[:12]
