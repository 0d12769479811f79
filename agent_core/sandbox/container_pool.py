"""A container for each conversation: started on first use, reused, capped, and replaced when it is dead.

Nothing here knows the engine. A container runs one command at a time, so that ending a command can end
every process in it. A conversation whose commands overlap has several for a while.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from agent_core.common.workspace import Workspace
from agent_core.sandbox import egress
from agent_core.sandbox import environment as inside
from agent_core.sandbox.container import Container, Job, Stream
from agent_core.sandbox.host_mounts import SHARED, VENV
from agent_core.sandbox.interface import MB, Limits, Result, SandboxUnavailable, Witness, to_completion

IDLE_SECONDS = 600.0
SCRATCH = ("/tmp", "/dev/shm", VENV)  # the engine makes these writable, and lets programs run from them

_SCRIPT = f"{VENV}/command"
_BUNDLE = f"{VENV}/ca-certificates.crt"

# Starts a container with the workspace's folders, the toolbox and SCRATCH. Raises SandboxUnavailable.
Start = Callable[[Workspace, bool], Awaitable[Stream]]


class _Idle(NamedTuple):
    view: Hashable
    container: Container
    since: float


class Pool:
    """Reads the disk when it is made."""

    def __init__(self, start: Start, limits: Limits) -> None:
        self._start = start
        self._limits = limits
        self._certificates = egress.certificates() if limits.reachable else ""
        self._slots = asyncio.Semaphore(limits.containers)
        self._busy = 0
        self._idle: list[_Idle] = []  # the oldest first

    async def run(
        self,
        workspace: Workspace,
        command: str,
        timeout: float,
        witness: Witness | None = None,
        *,
        read_only: bool = False,
    ) -> Result:
        view = await to_completion(asyncio.to_thread(_view, workspace)), read_only
        held: list[Container] = []
        async with self._slots:
            self._busy += 1
            try:
                await self._obtain(held, view, workspace, read_only)
                return await held[0].run(self._job(command, timeout, read_only), witness)
            finally:
                try:
                    if held and held[0].reusable:
                        self._idle.append(_Idle(view, held[0], time.monotonic()))
                    elif held:
                        await held[0].close()
                finally:
                    self._busy -= 1

    async def reclaim(self, idle_seconds: float) -> None:
        """Remove the containers that have been idle for that long."""
        while self._idle and time.monotonic() - self._idle[0].since >= idle_seconds:
            await self._idle.pop(0).container.close()

    async def close(self) -> None:
        """Remove the idle containers. A busy one goes when its command is cancelled."""
        idle, self._idle = self._idle, []
        await asyncio.gather(*(each.container.close() for each in idle))

    async def _obtain(
        self, held: list[Container], view: Hashable, workspace: Workspace, read_only: bool
    ) -> None:
        """Puts a live container in `held`, where the caller also finds one that was cancelled half way."""

        async def start() -> None:
            held.append(Container(await self._start(workspace, read_only), self._limits))

        if idle := next((idle for idle in reversed(self._idle) if idle.view == view), None):
            self._idle.remove(idle)
            held.append(idle.container)
            with suppress(SandboxUnavailable):
                return await idle.container.check()
            await held.pop().close()
        if self._busy + len(self._idle) > self._limits.containers:
            await self._idle.pop(0).container.close()
        await to_completion(start())
        return await held[0].check()

    def _job(self, command: str, timeout: float, read_only: bool) -> Job:
        limits, online = self._limits, bool(self._limits.reachable) and not read_only
        steps = inside.first_steps(limits.memory_mb * MB, limits.file_mb * MB)
        environment = inside.environment(read_only=read_only)
        environment |= {"PYTHONPATH": str(SHARED), "MATPLOTLIBRC": f"{SHARED}/matplotlibrc"}
        files = {_SCRIPT: command, f"{VENV}/pyvenv.cfg": "include-system-site-packages = true\n"}
        links: dict[str, str | None] = dict.fromkeys((f"{VENV}/bin/python", f"{VENV}/bin/python3"))
        links["/tmp/.fonts"] = f"{SHARED}/fonts"
        if limits.reachable:
            steps.append(f"PATH={egress.PACKAGES}/bin:$PATH")
        if online:
            environment |= egress.environment(limits, _BUNDLE)
            files |= {_BUNDLE: self._certificates, **dict.fromkeys(egress.PIP_PATHS, egress.PIP)}
            links |= egress.LINKS
        entry = " && ".join([*steps, f'exec -a bash "$BASH" {_SCRIPT}'])
        return Job(entry, timeout, environment, files, links, SCRATCH, egress.PORT if online else 0)


def _view(workspace: Workspace) -> Hashable:
    """What a container has mounted. A mount does not follow a folder that is replaced, or made later."""
    workspace.prepare()
    folders = [("", workspace.root), *workspace.skills.items()]
    return tuple((name, folder, folder.stat().st_ino) for name, folder in folders if folder.is_dir())
