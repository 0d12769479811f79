"""The loop of model and tools, for the lead agent and for sub-agents.

It has no checkpointer and next to no state: each step commits to our own tables, under the run's lease,
and a resumed run rebuilds its transcript from them.
"""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from agent_core.agent.turn import think
from agent_core.runs.lifecycle import Ending
from agent_core.tools import executor
from agent_core.tools.run_context import RunContext


class State(TypedDict):
    ending: Ending | None


async def _model_node(state: State, runtime: Runtime[RunContext]) -> State:
    return State(ending=await think(runtime.context))


async def _tools_node(state: State, runtime: Runtime[RunContext]) -> State:
    context = runtime.context
    await executor.run_calls(context)
    if context.is_lead:
        transcript, zone = context.transcript, context.services.timezone
        if said := await context.write(transcript.read_inbox, context.run, zone):
            transcript.add(said)
    return state


async def _has_ended(state: State) -> bool:
    return state["ending"] is not None


_GRAPH = (
    StateGraph(State, context_schema=RunContext)
    .add_node("tools", _tools_node)
    .add_node("model", _model_node)
    .add_edge(START, "tools")
    .add_edge("tools", "model")
    .add_conditional_edges("model", _has_ended, {True: END, False: "tools"})
    .compile()
)


async def loop(context: RunContext) -> Ending:
    """From calls that wait for their results, to the run's end."""
    limit = 2 * context.services.options.max_steps + 10
    with tracing_context(enabled=False):  # whatever the environment says, nothing goes to LangSmith
        state = await _GRAPH.ainvoke(State(ending=None), {"recursion_limit": limit}, context=context)
    ending: Ending = state["ending"]
    return ending
