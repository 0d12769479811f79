"""Follows a run's model call: charges what is not used, and tells the chat why it has to wait."""

from agent_core.agent import budget_checks
from agent_core.common.events import Delayed
from agent_core.llm.pool import CallWatcher
from agent_core.llm.spec import Usage
from agent_core.runs import event_log
from agent_core.tools.run_context import RunContext


class RunWatcher(CallWatcher):
    """Watches a call of a lead agent, a sub-agent or a summary."""

    is_urgent = True  # a person's message may be queued behind any run

    def __init__(self, context: RunContext) -> None:
        self._context, self._lead = context, context.shared.claim.run

    async def on_unused(self, spent: Usage) -> None:
        await budget_checks.record(self._context, spent)

    async def before_retry(self) -> None:
        await budget_checks.check(self._context)

    async def on_silence(self, *, asks_fallback: bool) -> None:
        # The chat follows only the lead's events, and it waits for a sub-agent's model too.
        event = Delayed("fallback" if asks_fallback else "silence")
        await self._context.write(event_log.record, self._lead.id, event)
