"""Runs one bwrap process, and waits until every process inside it has ended."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from agent_core.common.workspace import Workspace
from agent_core.sandbox import process_usage
from agent_core.sandbox.environment import SYSTEM_PATH
from agent_core.sandbox.guard import CommandGuard
from agent_core.sandbox.interface import (
    CommandResult,
    OutputBuffer,
    SandboxUnavailableError,
    run_to_completion,
)

# The sandbox prints this just before the command, to distinguish a failed start from a failed command. If
# the bot died before bwrap asked to die with it, the broken pipe keeps the command from starting.
STARTED_MARKER = "<started>"

_EXIT_WAIT_SECONDS = 10  # a process stuck in the kernel must not hold its conversation for ever
_FLOOD_PAUSE_SECONDS = 0.002
# Kills a process group unless each line, which is a number of seconds, is followed by another in that time.
_TIMER = 'left=$1; while read -rt "$left" left; do :; done; kill -KILL -- "-$2"'

_T = TypeVar("_T")


class BubblewrapProcess:
    """One start of bwrap, with the resources that it needs and releases afterwards."""

    def __init__(self, workspace: Workspace, guard: CommandGuard) -> None:
        self.resources = ExitStack()
        self.guard = guard
        self.memory_folders: list[str] = []  # scratch space whose files count as memory
        self._workspace = workspace
        self._timer: subprocess.Popen[bytes] | None = None
        self._passed: list[int] = []

    def descriptor(self, content: bytes) -> str:
        """Return the descriptor of an open file with this content, which bwrap will inherit."""
        file = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(content)
        file.seek(0)
        return self.inherit(file.fileno())

    def inherit(self, descriptor: int) -> str:
        """Let bwrap inherit a descriptor, and return it as an argument."""
        self._passed.append(descriptor)
        return str(descriptor)

    async def run(
        self, prepare: Callable[[Self], list[str]], timeout: float, output: OutputBuffer
    ) -> CommandResult:
        """Run the command line that `prepare` makes. It is called on a thread, so it may touch the disk."""
        process = None
        try:
            argv = await _on_thread(partial(self._command_line, prepare))
            process, pipe = self._start(argv)
            self._start_timer(process.pid)
            measure = partial(asyncio.to_thread, self._measure)
            watching = self.guard.watching(measure, partial(self._allow, process.pid))
            finished = await _collect(pipe, timeout, output, watching)
        finally:
            if process is not None:
                _kill(process.pid)
            await _on_thread(partial(self._finish, process))
        code = process.returncode
        return output.result((code if code >= 0 else 128 - code) if finished else None)

    def _command_line(self, prepare: Callable[[Self], list[str]]) -> list[str]:
        self._info = self.descriptor(b"")
        bwrap, *arguments = prepare(self)
        return [bwrap, "--info-fd", self._info, *arguments]

    def _start(self, argv: Sequence[str]) -> tuple["subprocess.Popen[bytes]", int]:
        """Start bwrap on the event loop's thread, because --die-with-parent follows the starting thread."""
        reading, writing = os.pipe()
        self.resources.callback(os.close, reading)
        try:
            os.fchown(writing, *self._workspace.owner)  # or the command could not open /dev/stderr
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                pass_fds=self._passed,
                env={},  # --clearenv would leave ours readable in /proc/1/environ
                cwd="/",
                start_new_session=True,
            )
        finally:
            os.close(writing)
        return process, reading

    def _start_timer(self, group: int) -> None:
        """Start the process that ends the command with its lease. It works even while the bot is paused."""
        if (seconds := self.guard.promise()) is not None:
            self._timer = subprocess.Popen(
                ["bash", "--norc", "-c", _TIMER, "timer", _timer_seconds(seconds), str(group)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": SYSTEM_PATH},
                cwd="/",
                start_new_session=True,
            )

    async def _allow(self, group: int, seconds: float) -> None:
        if not seconds:
            _kill(group)
        elif self._timer and self._timer.stdin:
            self._timer.stdin.write(f"{_timer_seconds(seconds)}\n".encode())

    def _first_pid(self) -> int | None:
        found = re.search(rb'"child-pid": *(\d+)', os.pread(int(self._info), 4096, 0))
        return int(found[1]) if found else None

    def _measure(self) -> process_usage.ProcessUsage:
        if (first := self._first_pid()) is None:
            return process_usage.ProcessUsage()
        inside = Path(f"/proc/{first}/root")
        try:  # the sandbox's own /proc lists only its processes, which is quicker than searching ours
            processes = [entry for entry in (inside / "proc").iterdir() if entry.name.isdigit()]
        except OSError:
            processes = process_usage.descendants(first)
        scratch = [f"{inside}{folder}" for folder in self.memory_folders]
        return process_usage.measure(processes, str(self._workspace.root), self.guard.memory_bytes, scratch)

    def _finish(self, process: "subprocess.Popen[bytes] | None") -> None:
        with self.resources:
            if process is None:
                return
            if self._timer:
                with self._timer:  # it goes first, while no other process can have the group's id
                    self._timer.kill()
            process.wait()
            first = self._first_pid()
            deadline = time.monotonic() + _EXIT_WAIT_SECONDS
            # The first process of a PID namespace finishes dying only after all the others.
            while first and _alive(first) and time.monotonic() < deadline:
                time.sleep(0.001)
            if first and os.getpid() == 1:  # as a container's init, the bot inherits that zombie
                with suppress(ChildProcessError):
                    os.waitpid(first, os.WNOHANG)


def _kill(group: int) -> None:
    """Kill bwrap and the sandbox's first process, whose death ends all the others."""
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _timer_seconds(seconds: float) -> str:
    return f"{seconds + 0.001:.3f}"  # with 0, bash does not wait for a line at all


async def _on_thread(work: Callable[[], _T]) -> _T:
    return await run_to_completion(asyncio.get_running_loop().run_in_executor(None, work))


async def _collect(
    pipe: int, timeout: float, output: OutputBuffer, watching: AbstractAsyncContextManager[None]
) -> bool:
    """Read until bwrap has ended (True) or the time is up (False)."""
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    file = os.fdopen(pipe, "rb", buffering=0, closefd=False)
    transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
    try:
        async with asyncio.timeout(timeout):
            await reader.readuntil(STARTED_MARKER.encode())
            async with watching:  # only now does the sandbox have its own /proc
                while chunk := await reader.read(1 << 18):
                    output.add(chunk)
                    if output.dropped:  # endless output must not take the bot's core
                        await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
    except asyncio.IncompleteReadError as error:
        raise SandboxUnavailableError(error.partial.decode(errors="replace")) from None
    except TimeoutError:
        return False
    finally:
        transport.close()
    return True


def _alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False
