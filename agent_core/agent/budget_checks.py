"""Holds a run's model calls to the budgets. Where none is set, nothing here touches the database."""

from dataclasses import replace

from agent_core.db.database import Transaction
from agent_core.features.budgets.tracker import Gauge, Ledger
from agent_core.llm.spec import Reply
from agent_core.runs import usage
from agent_core.tools.run_context import RunContext
from agent_core.tools.services import Services


class OverBudget(Exception):
    def __init__(self, spent: list[Gauge]) -> None:
        super().__init__(", ".join(gauge.budget.scope for gauge in spent))
        self.spent = spent


def ledger(tx: Transaction, services: Services) -> Ledger:
    return Ledger(tx, services.options.budgets, services.timezone, services.authority, services.say)


async def check(context: RunContext) -> None:
    """Comes before each model call. Raises OverBudget."""
    services, job = context.services, context.job.claim.run
    if services.options.budgets.each and (
        spent := await context.write(lambda tx: ledger(tx, services).check(job))
    ):
        raise OverBudget(spent)


async def count(context: RunContext, reply: Reply) -> Reply:
    """Under a budget it is stored at once, for others' checks to see, even if the run has been stopped."""
    services, job = context.services, context.job.claim.run
    context.job.tokens += reply.usage.input_tokens + reply.usage.output_tokens
    if not services.options.budgets.each:
        return reply
    await services.db.insist(lambda tx: ledger(tx, services).book(job, reply.usage))
    return replace(reply, usage=usage.Booked(**vars(reply.usage)))
