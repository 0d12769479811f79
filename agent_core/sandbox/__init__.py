"""Where the model's commands run."""

import sys
from collections.abc import Sequence
from pathlib import Path

from agent_core.sandbox.bubblewrap import Bubblewrap
from agent_core.sandbox.environment import TOOLBOX
from agent_core.sandbox.interface import Connection, Limits, Result, Sandbox, SandboxUnavailable

__all__ = ["TOOLBOX", "Connection", "Limits", "Result", "Sandbox", "SandboxUnavailable", "open_sandbox"]

KINDS = ("auto", "bubblewrap", "docker", "kubernetes", "host", "none")


async def open_sandbox(
    kind: str, limits: Limits, *, hidden: Sequence[Path] = (), data: Path | None = None
) -> Sandbox:
    """A sandbox that has passed a trial, or SandboxUnavailable. Kubernetes and host only by name.

    The trial waits if Docker's image has yet to be built, and on Kubernetes. `data` is the data folder, which
    containers share. Commands cannot see the paths in `hidden`, even those under a folder that they can see.
    """
    match kind:
        case "auto":
            return await _first_that_works(limits, hidden, data)
        case "bubblewrap":
            return await Bubblewrap.open(limits, hidden)
        case "docker":
            from agent_core.sandbox.docker import Docker  # its SDK is slow to load

            return await Docker.open(limits, data)
        case "kubernetes":
            from agent_core.sandbox.kubernetes import Kubernetes

            return await Kubernetes.open(limits, data)
        case "host":
            from agent_core.sandbox.host import Unconfined

            return await Unconfined.open(limits)
        case "none":
            raise SandboxUnavailable("The sandbox is set to none. To run commands, set CHITAL_SANDBOX=auto.")
    raise SandboxUnavailable(
        f"There is no sandbox called {kind!r}. Set CHITAL_SANDBOX to {', '.join(KINDS)}."
    )


async def _first_that_works(limits: Limits, hidden: Sequence[Path], data: Path | None) -> Sandbox:
    problems = []
    for kind in ("bubblewrap", "docker") if sys.platform == "linux" else ("docker",):
        try:
            return await open_sandbox(kind, limits, hidden=hidden, data=data)
        except SandboxUnavailable as error:
            problems.append(str(error))
    raise SandboxUnavailable(
        "\nDocker could stand in for bubblewrap, but does not work either. ".join(problems)
    )
