"""Tools that depend on the settings or on the world outside, and what the model is told of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_core.runs.lifecycle import RunResult
from agent_core.runs.runs import RunKind
from agent_core.tools.interfaces import Part

if TYPE_CHECKING:
    from agent_core.tools.run_context import RunContext
    from agent_core.tools.tool import Tool


class Toolset(Part):
    """`tools` and `guidance` are asked for at the start of every run, so they must be quick.

    A change in either changes the start of the prompt, and costs every conversation its provider cache.
    """

    run_kind: RunKind | None = None  # runs of this kind go to `work`, and not to the model
    may_ask_approval = False  # its tools may wait for approval even where the policy has no rule

    def tools(self) -> Sequence[type["Tool"]]:
        return ()

    def guidance(self) -> str:
        return ""

    def short_guidance(self) -> str:
        """For a model with a small window."""
        return self.guidance()

    async def work(self, context: "RunContext") -> RunResult:
        """Do a run of the kind `run_kind`."""
        raise NotImplementedError

    async def serve(self) -> None:
        """Whatever it does in the background. Cancelled at shutdown, when it closes what it has opened."""
