"""Opens the sandbox in which the model's commands run."""

import sys
from collections.abc import Sequence
from pathlib import Path

from agent_core.sandbox.bubblewrap import BubblewrapSandbox
from agent_core.sandbox.environment import TOOLBOX
from agent_core.sandbox.interface import CommandResult, ConnectionAttempt, Sandbox, SandboxUnavailableError
from agent_core.sandbox.settings import SandboxLimits

__all__ = [
    "TOOLBOX",
    "CommandResult",
    "ConnectionAttempt",
    "Sandbox",
    "SandboxLimits",
    "SandboxUnavailableError",
    "open_sandbox",
]

SANDBOX_KINDS = ("auto", "bubblewrap", "docker", "kubernetes", "host", "none")


async def open_sandbox(
    kind: str, limits: SandboxLimits, *, hidden: Sequence[Path] = (), data: Path | None = None
) -> Sandbox:
    """Open and test a sandbox, or raise SandboxUnavailableError. `auto` tries bubblewrap, then Docker.

    The self-test is postponed on Kubernetes, and if Docker's image is not built yet. `data` is the data
    folder, which containers share. Commands cannot see the paths in `hidden`, even inside a visible folder.
    """
    match kind:
        case "auto":
            return await _first_that_works(limits, hidden, data)
        case "bubblewrap":
            return await BubblewrapSandbox.open(limits, hidden)
        case "docker":
            from agent_core.sandbox.docker import DockerSandbox  # its SDK is slow to load

            return await DockerSandbox.open(limits, data)
        case "kubernetes":
            from agent_core.sandbox.kubernetes import KubernetesSandbox

            return await KubernetesSandbox.open(limits, data)
        case "host":
            from agent_core.sandbox.host import HostSandbox

            return await HostSandbox.open(limits)
        case "none":
            raise SandboxUnavailableError(
                "The sandbox is set to none. To run commands, set CHITAL_SANDBOX=auto."
            )
    raise SandboxUnavailableError(
        f"There is no sandbox called {kind!r}. Set CHITAL_SANDBOX to {', '.join(SANDBOX_KINDS)}."
    )


async def _first_that_works(limits: SandboxLimits, hidden: Sequence[Path], data: Path | None) -> Sandbox:
    problems = []
    for kind in ("bubblewrap", "docker") if sys.platform == "linux" else ("docker",):
        try:
            return await open_sandbox(kind, limits, hidden=hidden, data=data)
        except SandboxUnavailableError as error:
            problems.append(str(error))
    raise SandboxUnavailableError(
        "\nDocker could replace bubblewrap, but does not work either. ".join(problems)
    )
