"""Checks a run's model calls against the budgets, and records what they use."""

from collections.abc import Sequence
from dataclasses import replace

from agent_core.llm.spec import ModelReply
from agent_core.runs import usage
from agent_core.tools.interfaces import Spending, SpentBudget
from agent_core.tools.run_context import RunContext


class BudgetExceededError(Exception):
    """A budget is spent, so the run may not call the model again."""

    def __init__(self, spent: Sequence[SpentBudget]) -> None:
        super().__init__("a budget is spent")
        self.spent = spent


async def check(context: RunContext) -> None:
    """Raise BudgetExceededError if a budget forbids another model call."""
    spending = context.services.parts[Spending]
    if spending.is_limited and (spent := await context.write(spending.check, context.shared.claim.run)):
        raise BudgetExceededError(spent)


async def record_usage(context: RunContext, reply: ModelReply) -> ModelReply:
    """Count a reply's tokens. Under a budget they are stored at once, so that other runs' checks see them."""
    spending = context.services.parts[Spending]
    context.shared.tokens += reply.usage.input_tokens + reply.usage.output_tokens
    if not spending.is_limited:
        return reply
    await context.services.db.run_with_retry(spending.record, context.shared.claim.run, reply.usage)
    return replace(reply, usage=usage.RecordedUsage(**vars(reply.usage)))
