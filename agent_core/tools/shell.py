"""The shell."""

import contextlib
from collections.abc import AsyncIterator

from pydantic import Field

from agent_core.agent.context import RunContext
from agent_core.events import Waiting
from agent_core.sandbox import SandboxUnavailable
from agent_core.tools.base import Result, Tool, ToolError

DEFAULT_SECONDS = 300
LONGEST_SECONDS = 3600


class Bash(Tool):
    """Run a bash command. Only files outlast it: each call is a new shell, and background jobs are ended."""

    name = "bash"

    command: str
    timeout: float | None = Field(None, description=f"Seconds, {DEFAULT_SECONDS} by default")
    description: str | None = Field(None, description="A few words that tell the user what this does")

    @contextlib.asynccontextmanager
    async def turn(self, context: RunContext, position: int) -> AsyncIterator[None]:
        slots = context.services.command_slots
        if slots.locked():
            await context.record(Waiting("sandbox"))
        async with slots:
            yield

    async def run(self, context: RunContext, position: int) -> Result:
        sandbox = context.services.sandbox
        assert sandbox is not None, "the tool is offered only with a sandbox"
        seconds = min(self.timeout, LONGEST_SECONDS) if self.timeout and self.timeout > 0 else DEFAULT_SECONDS
        try:
            result = await sandbox.run(context.workspace, self.command, seconds)
        except SandboxUnavailable as error:
            raise ToolError(str(error)) from error
        output = result.output or "(no output)"
        if result.exit_code is None:
            return Result(
                f"{output}\n[Timed out after {seconds:g} s, and was ended with its children.]", failed=True
            )
        return (
            Result(f"{output}\n[Exit code {result.exit_code}]", failed=True)
            if result.exit_code
            else Result(output)
        )
