"""A proxy on loopback, for loopback alone. It speaks HTTP (plain and CONNECT) and SOCKS 5 on one port."""

import asyncio
import contextlib
from urllib.parse import urlsplit


class FakeProxy:
    def __init__(self):
        self.ports = set()  # to which it has connected
        self.own_ports = set()  # from which it has
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            first = await reader.readexactly(1)
            port, early = await (_socks(reader, writer) if first == b"\x05" else _http(first, reader, writer))
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            self.ports.add(port)
            self.own_ports.add(far_writer.get_extra_info("sockname")[1])
            far_writer.write(early)
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _socks(reader, writer):
    await reader.readexactly((await reader.readexactly(1))[0])
    writer.write(b"\x05\x00")
    kind = (await reader.readexactly(4))[3]
    await reader.readexactly((await reader.readexactly(1))[0] if kind == 3 else 4 if kind == 1 else 16)
    port = int.from_bytes(await reader.readexactly(2))
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return port, b""


async def _http(first, reader, writer):
    head = first + await reader.readuntil(b"\r\n\r\n")
    method, target, _ = head.decode("latin-1").split(" ", 2)
    if method == "CONNECT":
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(target.rpartition(":")[2]), b""
    return urlsplit(target).port or 80, head  # a server takes a whole URL in place of a path


async def _pipe(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
