"""No sandbox at all, for a bot that lives in a throwaway container: only the same paths and environment.

Without a mount namespace the paths are links, which lead to one conversation at a time. So commands take
turns, across all the processes that share /mnt.
"""

import asyncio
import fcntl
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Self

from agent_core.common import bundled
from agent_core.common.workspace import SKILLS, USER_DATA, Workspace, remove_tree
from agent_core.sandbox import environment as inside
from agent_core.sandbox.container import ANSWER_SECONDS, Container, Job, resident_arguments
from agent_core.sandbox.exec_server import CHUNK
from agent_core.sandbox.interface import MB, Limits, Result, SandboxUnavailable, Witness, to_completion

log = logging.getLogger(__name__)

_MOUNTS = Path(USER_DATA).parent
_POLL_SECONDS = 0.05


class Unconfined:
    name = "host"
    isolated = False

    def __init__(self, limits: Limits) -> None:
        self.toolbox: tuple[str, ...] = ()
        self.allowed_hosts: tuple[str, ...] = ()
        self._limits = limits
        self._arguments = resident_arguments(ANSWER_SECONDS)
        self._queue = asyncio.Lock()

    @classmethod
    async def open(cls, limits: Limits) -> Self:
        if sys.platform != "linux":
            raise SandboxUnavailable("The host sandbox needs Linux. Set CHITAL_SANDBOX=auto.")
        sandbox = await asyncio.to_thread(cls, limits)
        sandbox.toolbox = await inside.try_out(sandbox.run, "Install bash")
        log.warning(
            "CHITAL_SANDBOX=host: commands are not isolated. They can read the bot's keys and every "
            "conversation, and reach any host. Only admins' runs get a shell. Use this only in a throwaway "
            "container."
        )
        return sandbox

    async def run(
        self,
        workspace: Workspace,
        command: str,
        timeout: float,
        witness: Witness | None = None,
        *,
        read_only: bool = False,
    ) -> Result:
        if read_only:
            raise SandboxUnavailable(
                "The host sandbox cannot keep a command from writing. Set CHITAL_SANDBOX=auto."
            )
        try:
            async with self._queue, _turn():
                await to_completion(asyncio.to_thread(_link, workspace))
                return await self._run(command, timeout)
        except OSError as error:
            raise SandboxUnavailable(
                f"The host sandbox could not start ({error}). It keeps links at {USER_DATA} and in {SKILLS}: "
                f"let the bot's user write to {_MOUNTS} (RUN chown USER {_MOUNTS}), and mount nothing there."
            ) from error

    async def serve(self) -> None:
        """Nothing outlives a command, so there is no upkeep."""

    async def aclose(self) -> None:
        """Nor anything to release."""

    async def _run(self, command: str, timeout: float) -> Result:
        home = Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="chital-"))
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, *self._arguments),
                stdin=PIPE,
                stdout=PIPE,
                env={"PATH": inside.SYSTEM_PATH},
                cwd="/",
                start_new_session=True,
            )
            container = Container(_Pipes(process), self._limits)
            try:
                await container.check()
                return await container.run(self._job(command, timeout, home), None)
            finally:
                await container.close()
        finally:
            await to_completion(asyncio.to_thread(remove_tree, home))

    def _job(self, command: str, timeout: float, home: Path) -> Job:
        shared = bundled.SKILLS / "_toolbox"
        environment = inside.environment(read_only=False) | {
            "PATH": f"{Path(sys.executable).parent}:{inside.SYSTEM_PATH}",
            "HOME": str(home),
            "TMPDIR": str(home),
            "PYTHONPATH": str(shared),
            "MATPLOTLIBRC": str(shared / "matplotlibrc"),
        }
        steps = inside.first_steps(self._limits.memory_mb * MB, self._limits.file_mb * MB)
        entry = " && ".join([*steps, 'exec -a bash "$BASH" "$HOME/.command"'])
        files = {f"{home}/.command": command}
        return Job(entry, timeout, environment, files, {f"{home}/.fonts": str(shared / "fonts")})


class _Pipes:
    complaints = "see the log"

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout

    async def ready(self) -> None:
        pass

    async def read(self) -> bytes:
        return await self._output.read(4 * CHUNK)

    async def write(self, data: bytes) -> None:
        self._input.write(data)
        await self._input.drain()

    async def close(self) -> None:
        self._input.close()  # the resident kills what is left, and ends
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while await self.read():
                    pass
        except TimeoutError:
            self._process.kill()
        await self._process.wait()


@asynccontextmanager
async def _turn() -> AsyncIterator[None]:
    folder = os.open(_MOUNTS, os.O_RDONLY)
    try:
        while not _lock(folder):  # noqa: ASYNC110 (a thread that waited for it could not be cancelled)
            await asyncio.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(folder)


def _lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _link(workspace: Workspace) -> None:
    workspace.prepare()
    Path(SKILLS).mkdir(exist_ok=True)
    skills = {Path(SKILLS, name): folder for name, folder in workspace.skills.items()}
    for link, folder in {Path(USER_DATA): workspace.root, **skills}.items():
        if link.is_symlink():
            link.unlink()
        link.symlink_to(folder.absolute())
