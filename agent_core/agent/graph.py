"""The loop of model and tools, for the lead agent and for sub-agents.

It has no checkpointer and next to no state: each step commits to our own tables, under the run's lease,
and a resumed run rebuilds its transcript from them.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from agent_core.agent import answer, asking, clearance, compaction, gate, guards, meanwhile
from agent_core.agent.context import Job, RunContext
from agent_core.agent.profiles import Profiles
from agent_core.agent.services import Services
from agent_core.agent.spending import OverBudget
from agent_core.mcp.kit import McpKit
from agent_core.media.kit import MediaKit
from agent_core.memory.learning import Learner
from agent_core.messages import Message
from agent_core.models.pool import Models
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.runbooks import direct
from agent_core.runbooks.kit import RunbookKit
from agent_core.runs.lifecycle import Claim, Ending
from agent_core.skills.kit import SkillKit
from agent_core.store import usage
from agent_core.web.kit import WebKit

_ACT = Message(
    "note",
    "Your reply only wrote about tool calls, so nothing ran and nothing was sent. Make the next call for "
    "real, in the function-calling format. If none is needed, give your answer again.",
)


class State(TypedDict):
    ending: Ending | None


class Agent:
    """Compiled once. Speaker, room and model arrive with each run."""

    def __init__(self, services: Services, models: Sequence[ModelSpec]) -> None:
        self._services, self._models = services, Models(models)
        self._kits = [kit(services) for kit in (SkillKit, WebKit, MediaKit, RunbookKit, McpKit)]
        self._profiles = Profiles(services, self._kits)

        graph = StateGraph(State, context_schema=RunContext)
        graph.add_node("tools", _tools_node)
        graph.add_node("model", _model_node)
        graph.add_edge(START, "tools")
        graph.add_edge("tools", "model")
        graph.add_conditional_edges("model", _has_ended, {True: END, False: "tools"})
        self._graph = graph.compile().with_config(recursion_limit=2 * services.options.max_steps + 10)

    async def work(self, claim: Claim) -> Ending:
        services, (lead, kinds) = self._services, self._profiles.current()
        job = Job(
            claim,
            self._models,
            self._kits,
            kinds,
            self._loop,
            asyncio.Semaphore(services.options.max_subagents),
        )
        if claim.run.started_at:  # resumed
            job.steps, job.tokens = await services.db.run(usage.of_job, claim.run.id)
        context = RunContext(services, job, claim.run, claim.transcript, lead)
        if (standing := await services.db.read(clearance.standing, context)) is None:
            note = Message("note", "That task was stopped, as its speaker is no longer admitted.")
            text = context.say("access.run_stopped", name=claim.run.speaker.name)
            return Ending(
                "stopped", f"{text} {context.say('run.partly_done')}" if claim.cut_off else text, note
            )
        job.rooms, options = standing.rooms, services.options
        may_wait = options.runbooks or options.policy.rules or options.mcp.servers
        is_new = claim.run.kind == "request" and not claim.run.started_at
        if may_wait and is_new and (news := await services.db.run(meanwhile.note, claim.run)):
            await context.keep(news)
        if claim.run.kind == "runbook":
            return await direct.work(context)
        return await (_compact(context) if claim.run.kind == "compact" else self._loop(context))

    async def serve(self) -> None:
        """Learning and the kits' background work, until cancelled."""
        async with contextlib.aclosing(self._models), asyncio.TaskGroup() as tasks:
            for kit in self._kits:
                tasks.create_task(kit.serve())
            await Learner(self._services, self._models).serve()

    async def _loop(self, context: RunContext) -> Ending:
        # Most turns are a single reply, and entering the graph would be a tenth of their cost.
        if not context.transcript.unanswered_calls() and (ending := await _think(context)):
            return ending
        with tracing_context(enabled=False):  # whatever the environment says, nothing goes to LangSmith
            state = await self._graph.ainvoke(State(ending=None), context=context)
        last: Ending = state["ending"]
        return last


async def _model_node(state: State, runtime: Runtime[RunContext]) -> State:
    return State(ending=await _think(runtime.context))


async def _tools_node(state: State, runtime: Runtime[RunContext]) -> State:
    context = runtime.context
    await gate.run_calls(context)
    if context.is_lead:
        transcript, zone = context.transcript, context.services.timezone
        if said := await context.write(transcript.read_inbox, context.run, zone):
            transcript.add(said)
    return state


async def _has_ended(state: State) -> bool:
    return state["ending"] is not None


async def _think(context: RunContext) -> Ending | None:
    """One model turn. None if it asked for tools."""
    if context.transcript.has_asked():
        return Ending("asked")
    if paused := await guards.check(context):
        return paused
    try:
        reply = await asking.ask(context)
        if not reply.message.calls:  # it gets one more try if it says nothing, or only talks of tools
            talks = answer.only_talks(context, reply.message.text)
            if talks or not (reply.message.text.strip() or answer.has_delivered(context)):
                await context.keep(_ACT if talks else None, reply.usage)
                reply = await asking.ask(context)
    except ModelError as error:
        return _failure(context, error)
    except OverBudget as over:
        return await guards.out_of_budget(context, over)
    if not reply.message.calls:
        return await answer.conclude(context, reply)
    # Stored before they run: asked afresh after a crash, the model would repeat their side effects.
    await context.keep(reply.message, reply.usage)
    return None


def _failure(context: RunContext, error: ModelError) -> Ending:
    name = error.model or context.job.models.spec(context.model).name
    parts = [context.say(f"model.{error.cause}", model=name, detail=asking.detail(context, error))]
    # What a provider has refused once, it would refuse in every later request.
    left_out = error.cause in ("refused", "too_long")
    if (left_out or not context.is_lead) and any(said.calls for said in context.transcript.own):
        parts.append(context.say("run.partly_done"))  # no model will see these calls, to say so later
    return Ending("failed", "\n\n".join([*parts, *answer.notices(context)]), joins_history=not left_out)


async def _compact(context: RunContext) -> Ending:
    before = context.transcript.tokens
    if not context.transcript.shown:
        return Ending("answered", context.say("compact.nothing"))
    try:
        if not await compaction.summarise_all(context):
            return Ending("failed", context.say("compact.failed"))
    except OverBudget as over:
        return await guards.out_of_budget(context, over)
    return Ending(
        "answered", context.say("compact.done", before=f"{before:,}", after=f"{context.transcript.tokens:,}")
    )
