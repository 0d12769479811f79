"""Sets a claimed run to work, with its model, tools and rights."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from agent_core.agent import compaction, run_limits, side_run_context
from agent_core.agent.budget_checks import OverBudget
from agent_core.agent.prompts import Profiles
from agent_core.agent.turn import think
from agent_core.common.imports import import_in_thread
from agent_core.common.messages import Message
from agent_core.db.database import Transaction
from agent_core.llm.pool import Models
from agent_core.llm.spec import ModelSpec
from agent_core.policy.settings import Policy
from agent_core.runs import usage
from agent_core.runs.lifecycle import Claim, Ending
from agent_core.runs.runs import RunKind
from agent_core.tools import authorization
from agent_core.tools.interfaces import Hooks
from agent_core.tools.run_context import Job, RunContext
from agent_core.tools.services import Services
from agent_core.tools.toolset import Kit

_GRAPH = "agent_core.agent.graph"  # LangGraph takes a second to import, and a plain answer needs none


class Agent:
    """Made once. Speaker, room and model arrive with each run."""

    def __init__(self, services: Services, models: Sequence[ModelSpec], kits: Sequence[type[Kit]]) -> None:
        self._services, self._models = services, Models(models)
        self._kits = [kit(services) for kit in kits]
        services.parts.add(self._models, *self._kits)
        self._hooks = services.parts.all(Hooks)
        self._profiles = Profiles(services, self._kits)

    async def work(self, claim: Claim) -> Ending:
        def window(model: str | None) -> int:
            return self._models.spec(model or claim.run.conversation.model).context_window

        services, (lead, kinds) = self._services, self._profiles.current(window)
        job = Job(
            claim,
            self._models,
            kinds,
            _loop,
            asyncio.Semaphore(services.options.max_subagents),
        )
        if claim.run.started_at:  # resumed
            job.steps, job.tokens = await services.db.run(usage.of_job, claim.run.id)
        context = RunContext(services, job, claim.run, claim.transcript, lead)
        if (standing := await services.db.read(authorization.standing, context)) is None:
            note = Message("note", "That task was stopped, as its speaker is no longer admitted.")
            text = context.say("access.run_stopped", name=claim.run.speaker.name)
            return Ending(
                "stopped", f"{text} {context.say('run.partly_done')}" if claim.cut_off else text, note
            )
        job.rooms = standing.rooms
        may_wait = services.sections[Policy].rules or any(kit.may_ask_approval for kit in self._kits)
        is_new = claim.run.kind == RunKind.REQUEST and not claim.run.started_at
        if may_wait and is_new and (news := await services.db.run(side_run_context.note, claim.run)):
            await context.keep(news)
        for kit in self._kits:
            if kit.run_kind == claim.run.kind:
                return await kit.work(context)
        return await (_compact(context) if claim.run.kind == RunKind.COMPACT else _loop(context))

    def before_run_ends(self, tx: Transaction, claim: Claim, ending: Ending) -> Ending:
        for hooks in self._hooks:
            ending = hooks.before_run_ends(tx, claim, ending)
        return ending

    async def serve(self) -> None:
        """The toolsets' background work, until cancelled."""
        async with contextlib.aclosing(self._models), asyncio.TaskGroup() as tasks:
            await import_in_thread(_GRAPH)  # before the kits import: two threads could clash
            for kit in self._kits:
                tasks.create_task(kit.serve())
            await asyncio.Future()


async def _loop(context: RunContext) -> Ending:
    # Most turns are a single reply, and entering the graph would be a tenth of their cost.
    if not context.transcript.unanswered_calls() and (ending := await think(context)):
        return ending
    loop: Callable[[RunContext], Awaitable[Ending]] = (await import_in_thread(_GRAPH)).loop
    return await loop(context)


async def _compact(context: RunContext) -> Ending:
    before = context.transcript.tokens
    if not context.transcript.shown:
        return Ending("answered", context.say("compact.nothing"))
    try:
        if not await compaction.summarise_all(context):
            return Ending("failed", context.say("compact.failed"))
    except OverBudget as over:
        return await run_limits.out_of_budget(context, over)
    return Ending(
        "answered", context.say("compact.done", before=f"{before:,}", after=f"{context.transcript.tokens:,}")
    )
