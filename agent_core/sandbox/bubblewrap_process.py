"""Runs one bwrap process, and waits until every process inside it has ended."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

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

_T = TypeVar("_T")


class BubblewrapProcess:
    """One start of bwrap, with the resources that it needs and releases afterwards."""

    def __init__(self, owner: tuple[int, int]) -> None:
        self.resources = ExitStack()
        self._owner = owner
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
            finished = await _collect(pipe, timeout, output)
        finally:
            if process is not None:
                # The group holds bwrap and the sandbox's first process, whose death ends all the others.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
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
            os.fchown(writing, *self._owner)  # or the command could not open /dev/stderr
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

    def _finish(self, process: "subprocess.Popen[bytes] | None") -> None:
        with self.resources:
            if process is None:
                return
            process.wait()
            first = re.search(rb'"child-pid": *(\d+)', os.pread(int(self._info), 4096, 0))
            deadline = time.monotonic() + _EXIT_WAIT_SECONDS
            # The first process of a PID namespace finishes dying only after all the others.
            while first and _alive(int(first[1])) and time.monotonic() < deadline:
                time.sleep(0.001)
            if first and os.getpid() == 1:  # as a container's init, the bot inherits that zombie
                with suppress(ChildProcessError):
                    os.waitpid(int(first[1]), os.WNOHANG)


async def _on_thread(work: Callable[[], _T]) -> _T:
    return await run_to_completion(asyncio.get_running_loop().run_in_executor(None, work))


async def _collect(pipe: int, timeout: float, output: OutputBuffer) -> bool:
    """Read until bwrap has ended (True) or the time is up (False)."""
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    file = os.fdopen(pipe, "rb", buffering=0, closefd=False)
    transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
    try:
        async with asyncio.timeout(timeout):
            await reader.readuntil(STARTED_MARKER.encode())
            while chunk := await reader.read(1 << 18):
                output.add(chunk)
                if output.dropped:
                    await asyncio.sleep(_FLOOD_PAUSE_SECONDS)  # endless output must not take the bot's core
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
