"""Keeps a provider's newest refresh token in a file, since the provider may revoke the configured one."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from agent_core.common.file_locks import try_lock

LOCK_POLL_SECONDS = 0.1


@contextlib.asynccontextmanager
async def locked(file: Path) -> AsyncIterator[None]:
    """Let one process at a time renew. A provider may end the grant if a token is used twice."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    while (lock := try_lock(file.with_suffix(".lock"))) is None:  # noqa: ASYNC110 (another process holds it)
        await asyncio.sleep(LOCK_POLL_SECONDS)
    with lock:
        yield


def read(file: Path) -> str:
    return file.read_text() if file.exists() else ""


def save(file: Path, token: str) -> None:
    """Replace the file in one step. Only its owner can read it."""
    unfinished = file.with_suffix(".part")
    with os.fdopen(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        stream.write(token)
        stream.flush()
        os.fsync(stream.fileno())
    unfinished.replace(file)
