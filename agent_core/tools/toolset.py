"""Tools that depend on the settings or on the world outside, and what the model is told of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_core.tools.services import Services

if TYPE_CHECKING:
    from agent_core.tools.tool import Tool


class Kit:
    """`tools` and `guidance` are asked for at the start of every run, so they must be quick.

    A change in either changes the start of the prompt, and costs every conversation its provider cache.
    """

    def __init__(self, services: Services) -> None:
        self.services = services

    def tools(self) -> Sequence[type["Tool"]]:
        return ()

    def guidance(self) -> str:
        return ""

    def brief_guidance(self) -> str:
        """For a model with a small window."""
        return self.guidance()

    async def serve(self) -> None:
        """Whatever it does in the background. Cancelled at shutdown, when it closes what it has opened."""
