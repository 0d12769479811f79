"""Where the model's commands run."""

from collections.abc import Sequence
from pathlib import Path

from agent_core.sandbox.base import Connection, Limits, Result, Sandbox, SandboxUnavailable
from agent_core.sandbox.bubblewrap import Bubblewrap

__all__ = ["Connection", "Limits", "Result", "Sandbox", "SandboxUnavailable", "open_sandbox"]


async def open_sandbox(kind: str, limits: Limits, *, hidden: Sequence[Path] = ()) -> Sandbox:
    """A sandbox in which a command has really run, or SandboxUnavailable. Never the host.

    Commands cannot see the host paths in `hidden`, even those under a folder that they can see.
    """
    if kind in ("auto", "bubblewrap"):
        return await Bubblewrap.open(limits, hidden)
    if kind == "none":
        raise SandboxUnavailable("The sandbox is set to none. To run commands, set CHITAL_SANDBOX=auto.")
    if kind in ("docker", "kubernetes", "host"):
        cause = f"The {kind} sandbox is not available in this version."
    else:
        cause = f"There is no sandbox called {kind!r}."
    raise SandboxUnavailable(f"{cause} Set CHITAL_SANDBOX to auto, bubblewrap or none.")
