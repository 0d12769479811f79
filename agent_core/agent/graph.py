"""Defines the LangGraph loop of model calls and tool calls, for the lead agent and for sub-agents.

It has no checkpointer and almost no state: each step commits to our own tables, under the run's lease,
and a resumed run rebuilds its transcript from them.
"""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from agent_core.agent.turn import run_model_turn
from agent_core.runs.lifecycle import RunResult
from agent_core.tools import executor
from agent_core.tools.run_context import RunContext


class LoopState(TypedDict):
    result: RunResult | None


async def _model_node(state: LoopState, runtime: Runtime[RunContext]) -> LoopState:
    return LoopState(result=await run_model_turn(runtime.context))


async def _tools_node(state: LoopState, runtime: Runtime[RunContext]) -> LoopState:
    context = runtime.context
    await executor.run_calls(context)
    if context.is_lead:
        transcript, zone = context.transcript, context.services.timezone
        if message := await context.write(transcript.read_inbox, context.run, zone):
            transcript.add(message)
    return state


async def _has_ended(state: LoopState) -> bool:
    return state["result"] is not None


_GRAPH = (
    StateGraph(LoopState, context_schema=RunContext)
    .add_node("tools", _tools_node)
    .add_node("model", _model_node)
    .add_edge(START, "tools")
    .add_edge("tools", "model")
    .add_conditional_edges("model", _has_ended, {True: END, False: "tools"})
    .compile()
)


async def loop(context: RunContext) -> RunResult:
    """Run the loop from the pending tool calls until the run has a result."""
    limit = 2 * context.services.options.max_steps + 10
    with tracing_context(enabled=False):  # whatever the environment says, nothing goes to LangSmith
        state = await _GRAPH.ainvoke(LoopState(result=None), {"recursion_limit": limit}, context=context)
    result: RunResult = state["result"]
    return result
