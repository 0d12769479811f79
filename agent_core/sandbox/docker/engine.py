"""Calls the Docker engine to start, attach to and remove the sandbox's containers."""

import asyncio
import logging
import socket
import struct
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import LogConfig, Mount

from agent_core.common import proxies
from agent_core.sandbox import container_pool
from agent_core.sandbox.container import exec_server_arguments
from agent_core.sandbox.host_mounts import VENV
from agent_core.sandbox.interface import MB, SandboxUnavailableError
from agent_core.sandbox.settings import SandboxLimits

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
CALL_TIMEOUT_SECONDS = 60
START_GRACE_SECONDS = 120  # until then, a container that is not running may be another worker's newest
INSTANCE_LABEL, CONVERSATION_LABEL = "chital.instance", "chital.conversation"

_FRAME = struct.Struct(">B3xI")  # stream, length
_STDOUT = 1


class ImageMissingError(SandboxUnavailableError):
    pass


class DockerEngine:
    """A client of the local engine. The SDK blocks, so call these methods in a thread."""

    def __init__(self) -> None:
        with translate_errors():
            self.api = docker.from_env(timeout=CONNECT_SECONDS, environment=proxies.environment()).api
        self.api.timeout = CALL_TIMEOUT_SECONDS
        if not self.api.base_url.startswith(("http+docker://localhost", "http://")):
            self.api.close()
            raise SandboxUnavailableError(
                "Docker is reached by TLS or SSH, but the sandbox needs an engine that shares the bot's "
                "files. Set DOCKER_HOST to a local socket, such as unix:///var/run/docker.sock."
            )

    def has(self, image: str) -> bool:
        """Return whether the engine has this image."""
        with translate_errors(), suppress(NotFound):
            return bool(self.api.inspect_image(image))  # type: ignore[no-untyped-call]
        return False

    def mounts_of(self, container: str) -> dict[Path, Path] | None:
        """Map each mounted path in a container to the engine's path. Return None for an unknown container."""
        with translate_errors(), suppress(NotFound):
            mounts = self.api.inspect_container(container)["Mounts"]
            return {Path(mount["Destination"]): Path(mount["Source"]) for mount in mounts if mount["Source"]}
        return None

    def start(
        self,
        image: str,
        owner: tuple[int, int],
        mounts: list[Mount],
        limits: SandboxLimits,
        labels: Mapping[str, str],
    ) -> tuple[str, socket.socket]:
        """Start a container. Return its id, and the socket that keeps it alive."""
        with translate_errors(), ExitStack() as undo:
            container = self.api.create_container(
                image,
                entrypoint=["python3"],
                command=exec_server_arguments(2 * container_pool.MAX_IDLE_SECONDS),
                user=f"{owner[0]}:{owner[1]}",
                hostname="sandbox",
                working_dir="/",
                labels=dict(labels),
                stdin_open=True,  # and, as it is not detached, closed when we hang up or die
                stop_signal="SIGKILL",
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,  # or the SDK would put the operator's proxy password in there
                host_config=self.api.create_host_config(mounts=mounts, **_confinement(limits)),
            )["Id"]
            undo.callback(self.remove, container)
            sock = undo.enter_context(self._attach(container))
            self.api.start(container)
            undo.pop_all()
        return container, sock

    def _attach(self, container: str) -> socket.socket:
        """Open a socket to a container's standard streams.

        The SDK's `attach_socket` has no public way to close its own copy, which would keep them open.
        """
        url = f"{self.api.base_url}/v{self.api.api_version}/containers/{container}/attach"
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
        with self.api.post(url, params=streams, headers=upgrade, stream=True) as response:
            if not response.ok:
                raise APIError(response.reason, response, response.text)
            return socket.socket(fileno=socket.dup(response.raw.fileno()))

    def remove(self, container: str) -> None:
        try:
            self.api.remove_container(container, force=True, v=True)
        except (DockerException, OSError) as error:
            if getattr(error, "status_code", None) not in (404, 409):  # it has gone, or is going
                log.warning("Cannot remove the container %.12s: %s", container, error)

    def remove_leftovers(self, instance: str) -> None:
        """Remove containers that cannot end by themselves, such as one whose bot died before starting it."""
        with translate_errors():
            containers = self.api.containers(all=True, filters={"label": f"{INSTANCE_LABEL}={instance}"})
        for container in containers:
            young = (
                container["State"] == "created" and time.time() - container["Created"] < START_GRACE_SECONDS
            )
            if container["State"] != "running" and not young:
                self.remove(container["Id"])


def _confinement(limits: SandboxLimits) -> dict[str, Any]:
    sizes = dict.fromkeys(container_pool.SCRATCH_PATHS, limits.memory_mb * MB // 4) | {VENV: 64 * MB}
    return {
        "auto_remove": True,
        "init": False,  # the exec server must be the first process
        "network_mode": "none",
        "ipc_mode": "private",
        "userns_mode": "host",  # a remapped user could not use the bot's files
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mem_limit": limits.memory_mb * MB,
        "memswap_limit": limits.memory_mb * MB,
        "pids_limit": limits.processes,
        "tmpfs": {path: f"exec,mode=1777,size={size}" for path, size in sizes.items()},
        "log_config": LogConfig(type="none"),  # or the engine would keep every command's output
    }


class DockerStream:
    """A container's standard streams, which the engine sends as frames on one socket."""

    def __init__(
        self, engine: DockerEngine, container: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.stderr_tail = ""
        self._engine, self._container = engine, container
        self._reader, self._writer = reader, writer

    async def ready(self) -> None:
        pass

    async def read(self) -> bytes:
        with suppress(asyncio.IncompleteReadError):
            while True:
                stream, length = _FRAME.unpack(await self._reader.readexactly(_FRAME.size))
                data = await self._reader.readexactly(length)
                if stream == _STDOUT and data:
                    return data
                self.stderr_tail = (self.stderr_tail + data.decode(errors="replace"))[-400:]
        return b""

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def close(self) -> None:
        self._writer.transport.abort()
        await asyncio.to_thread(self._engine.remove, self._container)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise Docker's errors as SandboxUnavailableError, with a cause and a remedy."""
    try:
        yield
    except ImageNotFound as error:
        raise ImageMissingError(f"Docker has lost the image ({error.explanation}). Try again.") from error
    except (DockerException, OSError) as error:
        raise SandboxUnavailableError(diagnose(error, sys.platform)) from error


def diagnose(error: Exception, system: str) -> str:
    """Describe the cause of a Docker error and how to fix it."""
    if isinstance(error, APIError):
        detail = " ".join(str(error.explanation).split())[-400:]
        if "source path does not exist" in detail or "ounts denied" in detail:
            return (
                f"Docker cannot see the bot's files ({detail}). Keep CHITAL_HOME in a folder that the engine "
                "shares (Docker Desktop: Settings, Resources, File sharing), or in a volume if the bot "
                "itself runs in a container."
            )
        return (
            f"Docker refused to run the sandbox ({detail}). Check that its image has python3 and bash, that "
            "sandbox.memory_mb is not too low, and that the engine has disk space (docker system df)."
        )
    if "Permission denied" in str(error):
        return (
            "The bot's user may not use Docker's socket. Add it to the socket's group, which gives it as "
            "much power as root: sudo usermod -aG docker $USER, then log in again (in Compose: group_add)."
        )
    if "timed out" in str(error):
        return "Docker does not answer. Restart it, or check DOCKER_HOST."
    start = (
        "Install and start Docker Desktop, OrbStack or Colima"
        if system == "darwin"
        else "Install and start it (sudo systemctl start docker), or mount its socket in the bot's container"
    )
    return f"Docker is not running, or not where DOCKER_HOST says. {start}."
