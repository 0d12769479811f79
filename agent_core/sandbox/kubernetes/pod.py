"""Creates and deletes one sandbox pod, and connects to its exec server."""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp

from agent_core.sandbox import container_pool, exec_server
from agent_core.sandbox.container import RESPONSE_TIMEOUT_SECONDS, exec_server_arguments
from agent_core.sandbox.interface import SandboxUnavailableError, run_to_completion
from agent_core.sandbox.kubernetes.api import KubernetesApi, KubernetesNotFoundError, KubernetesObject

log = logging.getLogger(__name__)

START_TIMEOUT_SECONDS = 90.0  # to be scheduled, to mount the volume and to pull the image
NETWORK_POLICY_WAIT_SECONDS = 10.0  # some network plugins apply a policy only after the pod has started
DELETE_TIMEOUT_SECONDS = 15.0
POLL_SECONDS = 0.25
ENDED_PHASES = ("Succeeded", "Failed")

_STDIN, _STDOUT = b"\0", b"\1"
_PULL_FIX = "Check sandbox.image, and the imagePullSecrets of the bot's own pod"
_RUN_FIX = "Check that sandbox.image has python3 and bash, and that sandbox.memory_mb is not too low"
_WAIT_FIX = "Try again, or check that a node has room and that the data volume is ReadWriteMany"
# Connects to the first process, waits until the network is blocked, reports whether it is, and then runs the
# exec server, whose source would not fit in a URL.
_ENTER = """\
import os, socket, sys, time
_, _, name, host, port, patience, size = sys.argv
keeper, end = socket.socket(socket.AF_UNIX), time.monotonic() + float(patience)
while keeper.connect_ex("\\0" + name):
    time.sleep(0.05)
try:
    while True:
        socket.create_connection((host, port), 1).close()
        if time.monotonic() > end:
            sys.exit(print("open", end=""))
        time.sleep(0.25)
except OSError:
    os.write(1, b"shut")
program = b""
while len(program) < int(size):  # with no buffer, which would swallow what follows
    program += os.read(0, int(size) - len(program)) or sys.exit()
exec(program, {"__name__": "__main__"})
"""


class Pod:
    """One sandbox pod, as a ContainerStream."""

    def __init__(self, api: KubernetesApi, manifest: KubernetesObject) -> None:
        self.stderr_tail = ""
        self._api, self._manifest = api, manifest
        self._name: str = manifest["metadata"]["name"]
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._output: asyncio.Queue[bytes] = asyncio.Queue(4)
        self._receiving: list[asyncio.Task[None]] = []
        self._ended = False

    async def ready(self) -> None:
        if not self._socket:
            await run_to_completion(self._api.call("POST", "pods", self._manifest, fieldValidation="Strict"))
            await self._wait_until_running()
            await self._enter()

    async def read(self) -> bytes:
        data = b"" if self._ended else await self._output.get()
        self._ended = not data
        return data

    async def write(self, data: bytes) -> None:
        if not self._socket:
            raise ConnectionError("the pod was not entered")
        await self._socket.send_bytes(_STDIN + data)

    async def close(self) -> None:
        await exec_server.cancel_and_wait(*self._receiving)
        if self._socket:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), 2)
        try:
            async with asyncio.timeout(DELETE_TIMEOUT_SECONDS):
                pod = await self._api.call("DELETE", f"pods/{self._name}")
                while self._socket and pod["status"]["phase"] not in ENDED_PHASES:
                    await asyncio.sleep(POLL_SECONDS)
                    pod = await self._api.call("GET", f"pods/{self._name}")
        except KubernetesNotFoundError:
            pass
        except (SandboxUnavailableError, TimeoutError) as error:
            log.warning("The pod %s may still be there. %s", self._name, str(error) or "Check its node.")

    async def _wait_until_running(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while (status := (await self._api.call("GET", f"pods/{self._name}"))["status"])["phase"] != "Running":
            state = _state(status)
            reason = state.get("reason", "")
            if "Image" in reason:  # ErrImagePull, ImagePullBackOff, InvalidImageName...
                raise _not_started(_describe(state), _PULL_FIX)
            if status["phase"] in ENDED_PHASES or reason.endswith("Error"):
                raise _not_started(_describe(status) or _describe(state), _RUN_FIX)
            if time.monotonic() > deadline:
                why = await self._pending_reason(status) or _describe(state) or "no node has taken it"
                raise _not_started(f"Pending for {START_TIMEOUT_SECONDS:.0f} s: {why}", _WAIT_FIX)
            await asyncio.sleep(POLL_SECONDS)

    async def _pending_reason(self, status: KubernetesObject) -> str:
        """Explain why the pod is pending. A failed mount or a slow pull shows only in the events."""
        for condition in status.get("conditions", []):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                return _describe(condition)
        with suppress(SandboxUnavailableError):
            found = await self._api.call("GET", "events", fieldSelector=f"involvedObject.name={self._name}")
            if events := found["items"]:
                return _describe(max(reversed(events), key=lambda event: event.get("type") == "Warning"))
        return ""

    async def _enter(self) -> None:
        """Start the exec server. The pod first tries to reach us, as a NetworkPolicy may not be enforced."""
        *options, source, idle = exec_server_arguments(2 * container_pool.MAX_IDLE_SECONDS)
        program = source.encode()
        with await asyncio.to_thread(_listener, self._api.url) as listener:
            arguments = [
                idle,
                self._name,
                *listener.getsockname()[:2],
                NETWORK_POLICY_WAIT_SECONDS,
                len(program),
            ]
            self._socket = await self._api.exec(
                self._name, ["python3", *options, _ENTER, *map(str, arguments)]
            )
            self._receiving.append(asyncio.create_task(self._receive(self._socket)))
            with suppress(OSError):
                async with asyncio.timeout(NETWORK_POLICY_WAIT_SECONDS + RESPONSE_TIMEOUT_SECONDS):
                    if (network := await self.read()) == b"shut":
                        return await self.write(program)
                if network == b"open":
                    raise SandboxUnavailableError(
                        "The sandbox's pod can reach the cluster's network, so no command is run in it. "
                        "Apply deploy/kubernetes/network-policy.yaml, and use a network plugin that "
                        "enforces it, such as Calico or Cilium."
                    )
        raise _not_started(self.stderr_tail or "it does not answer", _RUN_FIX)

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """Read the pod's output. This continues while the pod is idle, so that pings are answered."""
        async for message in socket:
            if message.type != aiohttp.WSMsgType.BINARY or len(message.data) < 2:
                continue
            if message.data.startswith(_STDOUT):
                await self._output.put(message.data[1:])
            else:
                self.stderr_tail = (self.stderr_tail + message.data[1:].decode(errors="replace"))[-400:]
        await self._output.put(b"")


def _listener(url: str) -> socket.socket:
    """Listen on the bot's own address in the cluster, which is the one that leads to the API server."""
    try:
        family, kind, _, _, server = socket.getaddrinfo(urlsplit(url).hostname, 443, 0, socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(server)  # sends nothing
            return socket.create_server((route.getsockname()[0], 0), family=family, backlog=128)
    except OSError as error:
        raise _not_started(f"its network could not be checked: {error}", "Try again") from error


def _state(status: KubernetesObject) -> KubernetesObject:
    states = [each.get("state", {}) for each in status.get("containerStatuses", [])]
    return next((details for state in states for details in state.values()), {})


def _describe(details: KubernetesObject) -> str:
    return ": ".join(filter(None, (details.get("reason"), details.get("message"))))


def _not_started(cause: str, remedy: str) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"The sandbox's pod did not start ({' '.join(cause.split())[:500]}). {remedy}."
    )
