"""Long-term memory, within the scope of the run's speaker and room."""

from pydantic import Field

from agent_core.agent.context import RunContext
from agent_core.store import facts
from agent_core.tools.base import Result, Tool, ToolError

MOST_FOUND = 20


def _scope(context: RunContext) -> facts.Scope:
    return facts.Scope.of(context.run.conversation.address, context.run.speaker.id)


class MemoryAdd(Tool):
    """Remember one lasting fact for later conversations here. Name whom it is about."""

    name = "memory_add"
    repeatable = True

    content: str = Field(pattern=r"\S")

    async def run(self, context: RunContext, position: int) -> Result:
        run = context.run
        try:
            fact_id = await context.write(facts.add, _scope(context), self.content, run.speaker.id, run.id)
        except facts.FactRefused as refusal:
            if refusal.reason == "full":
                raise ToolError(f"memory holds {facts.MOST:,} facts, its limit. Delete some first.") from None
            raise ToolError(f"a fact may have {facts.LONGEST:,} characters. Shorten it.") from None
        return Result(f"Stored as memory {fact_id}.")


class MemorySearch(Tool):
    """Search remembered facts by keywords."""

    name = "memory_search"
    read_only = True

    query: str

    async def run(self, context: RunContext, position: int) -> Result:
        found = await context.services.db.run(facts.search, _scope(context), self.query, MOST_FOUND)
        return Result("\n".join(f"Memory {fact.id}: {fact.content}" for fact in found) or "Nothing found.")


class MemoryDelete(Tool):
    """Forget a fact."""

    name = "memory_delete"

    fact_id: int

    async def run(self, context: RunContext, position: int) -> Result:
        if not await context.write(facts.delete, _scope(context), self.fact_id):
            raise ToolError(f"there is no memory {self.fact_id} here.")
        context.transcript.recalled.pop(self.fact_id, None)
        return Result("Forgotten.")
