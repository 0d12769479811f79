"""Watches a running command's disk, memory and lease, on every kind of sandbox.

Quotas and control groups need root, so the command is measured again and again, and stopped at a limit.
"""

import asyncio
import math
import re
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from agent_core.common.disk_space import DiskLimits, folder_size, free_bytes
from agent_core.common.lease_deadline import RENEW_SECONDS, LeaseDeadline
from agent_core.common.workspace import Workspace
from agent_core.sandbox.interface import KILLED, MB, CommandResult, run_to_completion
from agent_core.sandbox.process_usage import WATCH_SECONDS, ProcessUsage, pause_after
from agent_core.sandbox.settings import SandboxLimits

_SETUP_BYTES = 64 * 1024  # the links that a command's start may add to a full folder
_OTHERS_BYTES = 32 * MB  # what others may write to a nearly full disk before a command is blamed
_TRUSTED_SECONDS = 5.0
_ERROR_CHARS = 2_000
_NO_MEMORY = re.compile(r"MemoryError|[Cc]annot allocate|bad_alloc|out of memory|memory exhausted")
_TOO_LARGE = re.compile("File too large|File size limit exceeded")
_LEASE = "the bot was paused or lost its database for too long. The command may have done part of its work"


class CommandGuard:
    """Decides when one command must stop, and tells the model which limit it met."""

    def __init__(
        self, workspace: Workspace, limits: SandboxLimits, read_only: bool, lease: LeaseDeadline | None
    ) -> None:
        self.memory_bytes = limits.memory_mb * MB
        self.file_bytes = limits.file_mb * MB
        self._workspace, self._limits, self._read_only, self._lease = workspace, limits, read_only, lease
        self._disk = DiskLimits(limits.disk_mb, limits.reserve_mb)
        self._max_size, self._min_free = limits.disk_mb * MB, limits.reserve_mb * MB
        self._usage = ProcessUsage()
        self._promised = math.inf  # the time at which the sandbox will end the command by itself
        self._full = ""  # why nothing could be written from the start
        self._stopped = ""  # why the command was stopped

    def prepare(self) -> None:
        """Prepare and measure the folder. If it is full, the command may delete files but not fill any."""
        self._workspace.prepare()
        if self._read_only:
            return
        size, free = self._measure_folder()
        self.file_bytes = min(self.file_bytes, self._max_size)
        if self._full:
            self.file_bytes, self._max_size = 0, size + _SETUP_BYTES
            self._min_free = min(self._min_free, free - _OTHERS_BYTES)

    def promise(self) -> float | None:
        """Return how long the sandbox may let the command run without hearing from the bot again."""
        if self._lease is None:
            return None
        self._promised = self._lease.at
        return self._lease.seconds_left()

    @asynccontextmanager
    async def watching(
        self,
        measure: Callable[[], Awaitable[ProcessUsage]],
        allow: Callable[[float], Awaitable[None]],
    ) -> AsyncIterator[None]:
        """Watch the command during the block. `allow` says how long it may go on, and 0 stops it now."""

        async def watch(limit: Callable[[], Awaitable[str]]) -> None:
            try:
                reason = await limit()
            except OSError as error:
                reason = f"its use of disk and memory could not be checked ({error.strerror})"
            self._stopped = self._stopped or reason
            with suppress(OSError):  # the sandbox has ended already
                await allow(0)

        limits: list[Callable[[], Awaitable[str]]] = [lambda: self._watch_processes(measure)]
        limits += [] if self._read_only else [self._watch_folder]
        limits += [] if self._lease is None else [lambda: self._watch_lease(allow)]
        tasks = [asyncio.create_task(watch(limit)) for limit in limits]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await run_to_completion(asyncio.wait(tasks))

    def note_memory_kill(self) -> None:
        """Record that the kernel has killed one of the command's processes at the container's limit."""
        self._stopped = self._stopped or self._memory_reason()

    async def explain(self, result: CommandResult) -> CommandResult:
        """Add the limit that the command met to its result. A short command is first measured here."""
        if result.exit_code == KILLED and time.monotonic() >= self._promised:
            self._stopped = self._stopped or _LEASE
        if self._stopped:
            return replace(result, exit_code=result.exit_code or KILLED, limit=f"Stopped: {self._stopped}.")
        was_full, errors = self._full, result.output[-_ERROR_CHARS:]
        if not self._read_only:
            with suppress(OSError):
                await asyncio.to_thread(self._measure_folder)
        too_large = result.exit_code == 128 + signal.SIGXFSZ or _TOO_LARGE.search(errors)
        if self._full:
            limit = f"Nothing more can be written: {self._full}. Commands can still read and delete."
        elif was_full:
            limit = "The disk limit let this command write nothing. There is room again for the next one."
        elif too_large:
            setting = "file_mb" if self.file_bytes == self._limits.file_mb * MB else "disk_mb"
            limit = f"A file may have {self.file_bytes // MB:,} MB (sandbox.{setting})."
        elif result.exit_code and _NO_MEMORY.search(errors):
            limit = f"Out of memory: {self._memory_reason()}."
        else:
            limit = ""
        return replace(result, limit=limit)

    def _measure_folder(self) -> tuple[int, int]:
        root, cap = self._workspace.root, self._disk.folder_mb * MB
        size, free = folder_size(root, cap), free_bytes(root)
        if size >= cap:
            self._full = self._disk.folder_reason(size)
        else:
            self._full = self._disk.reserve_reason() if free < self._disk.reserve_mb * MB else ""
        return size, free

    async def _watch_processes(self, measure: Callable[[], Awaitable[ProcessUsage]]) -> str:
        """Watch memory and the free disk, which must not wait while a large folder is measured."""
        pause = WATCH_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            self._usage = await measure()
            pause = pause_after(time.monotonic() - began)
            if self._usage.memory > self.memory_bytes:
                return self._memory_reason()
            if not self._read_only and await asyncio.to_thread(self._is_below_reserve):
                return self._disk.reserve_reason()

    def _is_below_reserve(self) -> bool:
        with suppress(FileNotFoundError):  # the conversation has been deleted
            return free_bytes(self._workspace.root) < self._min_free
        return False

    async def _watch_folder(self) -> str:
        pause = WATCH_SECONDS
        while True:
            await asyncio.sleep(pause)
            began, deleted = time.monotonic(), self._usage.deleted_files
            limit = self._max_size - deleted
            size = await asyncio.to_thread(folder_size, self._workspace.root, limit, _TRUSTED_SECONDS)
            pause = pause_after(time.monotonic() - began)
            if size > limit:
                note = ". Deleted files count for as long as they are open" if deleted >= MB else ""
                reason = self._disk.folder_reason(size + deleted) + note
                return reason if size + deleted > self._disk.folder_mb * MB else self._full

    async def _watch_lease(self, allow: Callable[[float], Awaitable[None]]) -> str:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if time.monotonic() >= self._promised or not (seconds := self.promise()):
                return _LEASE
            if not self._stopped:
                with suppress(OSError):  # the sandbox has ended, which its reader reports
                    await allow(seconds)

    def _memory_reason(self) -> str:
        return (
            f"a command's processes may use {self._limits.memory_mb:,} MB of memory together "
            "(sandbox.memory_mb). Use fewer processes, or work on the data in parts"
        )
