"""Locks that the kernel frees when their process dies, however it dies."""

import fcntl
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


class Owner:
    """This process as a holder of leases. A lock proves it alive, since process ids are used again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = f"owner-{secrets.token_hex(8)}"
        new = folder / f"new-{self.name}"  # unlocked under its real name, it would pass for dead
        self._lock = new.open("xb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        new.rename(folder / self.name)

    def sees_alive(self, name: str) -> bool:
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
