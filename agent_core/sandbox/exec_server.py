"""Runs inside a container and executes its commands one at a time. Also defines the protocol to it.

It is started from its own text, so it uses only the standard library and process_usage.py. It ends when its
input does, which is how a killed bot takes its containers along. As a container's first process no command
can kill it.
"""

import asyncio
import ctypes
import itertools
import json
import os
import shutil
import signal
import socket
import struct
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from agent_core.sandbox import process_usage

MAX_TUNNELS = 128  # at once; further connections wait
CHUNK_BYTES = 1 << 16

_HEADER = struct.Struct(">BII")  # kind, tunnel, length
_MAX_FRAME_BYTES = 64 << 20
_SET_DUMPABLE, _SET_SECCOMP, _SET_CHILD_SUBREAPER = 4, 22, 36
_FILTER_MODE = 2


class FrameKind(IntEnum):
    """The types of message between the bot and the exec server."""

    PING = 1
    JOB = 2
    OUTPUT = 3
    ENDED = 4
    CONNECT = 5
    DATA = 6  # empty at the end of one direction
    TAKEN = 7
    RESET = 8
    ALLOW = 9  # the seconds for which the command may go on
    USAGE = 10


class FrameStream:
    """Sends and receives frames over a stream of bytes. Raises OSError once the stream is broken."""

    def __init__(
        self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        self._read, self._write = read, write
        self._buffer = bytearray()

    async def send(self, kind: FrameKind, data: bytes = b"", tunnel: int = 0) -> None:
        await self._write(_HEADER.pack(kind, tunnel, len(data)) + data)

    async def receive(self) -> tuple[int, bytes, int]:
        """Return the next frame's kind, data and tunnel number."""
        kind, tunnel, length = _HEADER.unpack(await self._take(_HEADER.size))
        if length > _MAX_FRAME_BYTES:
            raise ConnectionError("the frame is too long")
        return kind, await self._take(length), tunnel

    async def _take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if not (chunk := await self._read()):
                raise ConnectionError("the stream ended")
            self._buffer += chunk
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


class _Tunnel(NamedTuple):
    incoming: asyncio.Queue[bytes]
    taken: asyncio.Event
    task: asyncio.Task[None]


class Tunnels:
    """Carries sockets over the frame stream. Each has one chunk in flight, so a slow one blocks no other."""

    def __init__(self, frames: FrameStream) -> None:
        self.open: dict[int, _Tunnel] = {}
        self._frames = frames

    def carry(self, number: int, sock: socket.socket) -> asyncio.Task[None]:
        """Start to forward a socket as the tunnel with this number."""

        def release(_: object) -> None:
            sock.close()
            del self.open[number]

        sock.setblocking(False)
        task = asyncio.create_task(self._carry(number, sock))
        task.add_done_callback(release)
        self.open[number] = _Tunnel(asyncio.Queue(1), asyncio.Event(), task)
        return task

    def deliver(self, kind: int, data: bytes, number: int) -> None:
        """Pass a received frame to its tunnel. An unexpected frame ends the tunnel."""
        if not (tunnel := self.open.get(number)):
            return
        if kind == FrameKind.TAKEN:
            tunnel.taken.set()
        elif kind == FrameKind.DATA and not tunnel.incoming.full():
            tunnel.incoming.put_nowait(data)
        else:
            tunnel.task.cancel()

    async def close(self) -> None:
        await cancel_and_wait(*(tunnel.task for tunnel in self.open.values()))

    async def _carry(self, number: int, sock: socket.socket) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._outward(number, sock))
                tasks.create_task(self._inward(number, sock))
        except* OSError:
            with suppress(OSError):
                await self._frames.send(FrameKind.RESET, tunnel=number)

    async def _outward(self, number: int, sock: socket.socket) -> None:
        taken = self.open[number].taken
        while data := await asyncio.get_running_loop().sock_recv(sock, CHUNK_BYTES):
            await self._frames.send(FrameKind.DATA, data, number)
            await taken.wait()
            taken.clear()
        await self._frames.send(FrameKind.DATA, tunnel=number)

    async def _inward(self, number: int, sock: socket.socket) -> None:
        while data := await self.open[number].incoming.get():
            await asyncio.get_running_loop().sock_sendall(sock, data)
            await self._frames.send(FrameKind.TAKEN, tunnel=number)
        with suppress(OSError):  # it is closed already, but what it sent may still be under way
            sock.shutdown(socket.SHUT_WR)


async def cancel_and_wait(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _serve(idle_seconds: float) -> None:
    loop = asyncio.get_running_loop()
    reader = await _reader(sys.stdin.fileno())
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, sys.stdout)
    writer = asyncio.StreamWriter(transport, protocol, None, loop)

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    frames = FrameStream(lambda: reader.read(CHUNK_BYTES), write)
    tunnels, numbers = Tunnels(frames), itertools.count(1)
    timer: asyncio.TimerHandle | None = None
    is_filtered = False

    def reset_idle_timeout(_: object = None) -> None:
        with suppress(RuntimeError):  # we are ending already
            idle_timeout.reschedule(loop.time() + idle_seconds)

    def allow(seconds: float | None) -> None:
        """Set when the command is killed. Only the bot can put that off, so a paused bot does not."""
        nonlocal timer
        if timer:
            timer.cancel()
        timer = None if seconds is None else loop.call_later(seconds, _kill_children)

    async with asyncio.timeout(idle_seconds) as idle_timeout, asyncio.TaskGroup() as commands:
        while True:
            kind, data, number = await frames.receive()
            if kind == FrameKind.PING:
                reset_idle_timeout()
                await frames.send(FrameKind.PING)
            elif kind == FrameKind.JOB:
                request = json.loads(data)
                if not is_filtered:
                    _add_filter(request["filters"])
                    is_filtered = True
                idle_timeout.reschedule(loop.time() + request["timeout"] + idle_seconds)
                work = commands.create_task(_run_command(request, frames, tunnels, numbers))
                work.add_done_callback(reset_idle_timeout)
                allow(request["lease_seconds"])
            elif kind == FrameKind.ALLOW:
                allow(float(data))
            else:
                tunnels.deliver(kind, data, number)


async def _run_command(
    request: dict[str, Any], frames: FrameStream, tunnels: Tunnels, numbers: Iterator[int]
) -> None:
    _create_files(request["files"], request["links"])
    kills = process_usage.memory_kills()

    def ran_out_of_memory() -> bool:
        """Only a container has scratch folders. On the host, the kernel's count is not the command's own."""
        return bool(request["scratch"]) and process_usage.memory_kills() > kills

    helpers = [asyncio.create_task(_report_usage(request, frames, ran_out_of_memory))]
    if request["port"]:
        listener = socket.create_server(("127.0.0.1", request["port"]), backlog=1024)
        helpers.append(asyncio.create_task(_accept(listener, frames, tunnels, numbers)))
    reading, writing = os.pipe()
    first = os.posix_spawnp(  # noqa: ASYNC221 (it does not wait)
        "bash",
        ["bash", "-c", request["entry"]],
        request["environment"],
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            *((os.POSIX_SPAWN_DUP2, writing, stream) for stream in (1, 2)),
        ],
        setsid=True,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores them
    )
    os.close(writing)
    relaying = asyncio.create_task(_relay(reading, frames))
    code = await _exit_code(first, request["timeout"])
    _kill_descendants()
    await relaying
    await cancel_and_wait(*helpers)
    await tunnels.close()
    ending = [code, _clear_folders(request["scratch"]), ran_out_of_memory()]
    await frames.send(FrameKind.ENDED, json.dumps(ending).encode())


async def _report_usage(
    request: dict[str, Any], frames: FrameStream, ran_out_of_memory: Callable[[], bool]
) -> None:
    pause = process_usage.WATCH_SECONDS
    while True:
        await asyncio.sleep(pause)
        if ran_out_of_memory():  # the kernel has killed one process, and the others must not go on without it
            _kill_children()
        began = time.process_time()
        processes = process_usage.descendants(os.getpid())
        usage = process_usage.measure(processes, request["folder"], request["memory_bytes"])
        pause = process_usage.pause_after(time.process_time() - began)
        await frames.send(FrameKind.USAGE, json.dumps(usage).encode())


def _create_files(files: dict[str, str], links: dict[str, str | None]) -> None:
    """Create a command's files and links. A link without a target points to this Python."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8", "replace")
        Path(name).chmod(0o555)
    for name, target in links.items():
        with suppress(OSError):  # it exists, or the folder is broken and a command must be able to fix it
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).symlink_to(target or sys.executable)


async def _accept(
    listener: socket.socket, frames: FrameStream, tunnels: Tunnels, numbers: Iterator[int]
) -> None:
    slots = asyncio.Semaphore(MAX_TUNNELS)
    with listener:
        listener.setblocking(False)
        for number in numbers:
            await slots.acquire()
            sock, _ = await asyncio.get_running_loop().sock_accept(listener)
            tunnels.carry(number, sock).add_done_callback(lambda _: slots.release())
            await frames.send(FrameKind.CONNECT, tunnel=number)


async def _relay(pipe: int, frames: FrameStream) -> None:
    reader = await _reader(pipe)
    while chunk := await reader.read(4 * CHUNK_BYTES):
        await frames.send(FrameKind.OUTPUT, chunk)


async def _reader(pipe: int) -> asyncio.StreamReader:
    reader, file = asyncio.StreamReader(), os.fdopen(pipe, "rb", buffering=0)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
    return reader


async def _exit_code(first: int, timeout: float) -> int | None:
    """Wait for a process's exit code. Orphans are reaped meanwhile, or they would count against the limit."""
    died = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, died.set)
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)  # noqa: ASYNC222 (it does not wait)
                if pid == first:
                    code = os.waitstatus_to_exitcode(status)
                    return code if code >= 0 else 128 - code
                if not pid:
                    await died.wait()
                    died.clear()
    return None


def _kill_descendants() -> None:
    """Kill children until none is left. Every orphan becomes our child, so this kills all descendants."""
    with suppress(ChildProcessError):
        while True:
            _kill_children()
            os.wait()


def _kill_children() -> None:
    for pid in [-1] if os.getpid() == 1 else _children():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _children() -> Iterator[int]:
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((file / "stat").read_bytes().rpartition(b") ")[2].split()[1]) == os.getpid():
                yield int(file.name)


def _clear_folders(folders: list[str]) -> bool:
    """Empty the folders, and return whether that worked. If not, the container is replaced."""
    try:
        for entry in [entry for folder in folders for entry in Path(folder).iterdir()]:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
    except (OSError, RecursionError):
        return False
    return True


def _add_filter(programs: dict[str, str]) -> None:
    """Add a system call filter. On the host the kernel may refuse it, and commands then run without it."""
    if code := bytes.fromhex(programs.get(os.uname().machine, "")):
        instructions = ctypes.create_string_buffer(code)
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
        ctypes.CDLL(None).prctl(_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def _main() -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)  # commands share our user, but must not reach our pipes
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    try:
        asyncio.run(_serve(float(sys.argv[1])))
    except* (ConnectionError, TimeoutError):
        pass  # the bot has gone, or has forgotten us
    finally:
        _kill_descendants()


if __name__ == "__main__":
    _main()
