"""The tool through which every runbook is run, whether the model or /run asks for it."""

import contextlib
from dataclasses import replace

from pydantic import ConfigDict, Field

from agent_core.db.database import Transaction
from agent_core.features.runbooks import invocation, notifications, process
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.features.runbooks.settings import Runbooks, Unfit
from agent_core.policy.rules import ToolAction
from agent_core.runs.runs import RunKind
from agent_core.tools.run_context import RunContext
from agent_core.tools.tool import Tool, ToolError, ToolResult

PROPOSAL = "proposal"  # as rules and the audit trail know one


class RunRunbook(Tool):
    """Run one of the operator's runbooks on the real systems."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    name = invocation.TOOL_NAME

    book: str = Field(alias="name")
    parameters: dict[str, str] | None = None

    async def act(self, context: RunContext) -> ToolAction:
        order = self._order(context)
        act = replace(order.act, shown=context.services.secrets.redact(order.act.shown))
        return ToolAction(PROPOSAL, act.shown, read_only=True) if _only_proposes(context, order) else act

    async def run(self, context: RunContext, position: int) -> ToolResult:
        services, order = context.services, self._order(context)
        if _only_proposes(context, order):
            if not await context.write(notifications.post_proposal, context, order):
                raise ToolError(
                    f"a run may make only {notifications.MAX_PROPOSALS} proposals. Nothing was run."
                )
            return ToolResult(
                "Not run: it is proposed in the chat, with a button for a person to ask for it."
            )

        async def witness(report: process.RunbookResult) -> None:
            if context.run.kind == RunKind.RUNBOOK or not order.book.read_only:
                await services.db.run(notifications.post_result, context, position, order, report)

        report = await process.execute(order, services.secrets, witness)
        key, values = notifications.result_text_key(report, order)
        verdict = services.say("en", key, what=order.book.name, **values)
        return ToolResult(f"{verdict}\n{report.output or '(no output)'}", failed=not report.succeeded)

    def cut_off(self, tx: Transaction, context: RunContext) -> None:
        words = invocation.format_command(self.book, self.parameters or {})
        with contextlib.suppress(ToolError):  # the settings may have changed since
            words = self._order(context).words
        position, _ = context.transcript.unanswered_calls()[0]  # this tool's calls are made in order
        notifications.post_interrupted(tx, context, position, words)

    def _order(self, context: RunContext) -> RunbookInvocation:
        try:
            return RunbookInvocation.checked(
                context.services.sections[Runbooks], self.book, self.parameters or {}
            )
        except Unfit as unfit:
            raise ToolError(context.services.say("en", unfit.key, **unfit.values)) from None


def _only_proposes(context: RunContext, order: RunbookInvocation) -> bool:
    """Nobody asked for an alert's run, so there is nobody whose request could be approved."""
    return context.job.claim.run.kind == RunKind.ALERT and not order.book.read_only
