"""The loop of model and tools.

It has no checkpointer and next to no state: each step commits to our own tables, under the run's lease,
and a resumed run rebuilds its transcript from them.
"""

from collections.abc import Sequence
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from agent_core.agent import answer, asking, gate, prompt
from agent_core.agent.context import RunContext, Services
from agent_core.messages import Message
from agent_core.models.chat import ChatModel
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.models.stream import Reply
from agent_core.runs.lifecycle import Claim, Ending
from agent_core.store import history, runs
from agent_core.store.database import Transaction
from agent_core.tools import built_in_tools

MOST_STEPS = 200  # model turns in one run


class State(TypedDict):
    ending: Ending | None


class Agent:
    """Compiled once. Speaker, room and model arrive with each run."""

    def __init__(self, services: Services, models: Sequence[ModelSpec], instructions: str) -> None:
        self._services = services
        self._models = {spec.name: ChatModel.of(spec) for spec in models}
        self._default_model = models[0].name
        self._system = prompt.system_text(services.sandbox, instructions)
        self._tools = built_in_tools(shell=services.sandbox is not None)
        self._schemas = [tool.function_schema() for tool in self._tools.values()]

        graph = StateGraph(State, context_schema=RunContext)
        graph.add_node("model", self._think)
        graph.add_node("tools", self._act)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", _has_ended, {True: END, False: "tools"})
        graph.add_edge("tools", "model")
        self._graph = graph.compile().with_config(recursion_limit=2 * MOST_STEPS + 10)

    async def work(self, claim: Claim) -> Ending:
        context = RunContext(self._services, claim)
        with tracing_context(enabled=False):  # whatever the environment says, nothing goes to LangSmith
            state = await self._graph.ainvoke(State(ending=None), context=context)
        ending: Ending = state["ending"]
        return ending

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.close()

    async def _think(self, state: State, runtime: Runtime[RunContext]) -> State:
        context = runtime.context
        own = context.transcript.own
        if context.transcript.unanswered_calls():  # resumed in the middle of them
            return State(ending=None)
        if context.transcript.has_asked():
            return State(ending=Ending("asked"))
        if sum(message.role == "assistant" for message in own) >= MOST_STEPS:
            note = Message("note", "That task was paused at the limit on steps. Go on with it if asked.")
            return State(ending=Ending("failed", context.say("run.step_limit", steps=MOST_STEPS), note))

        name = context.run.conversation.model or ""
        name = name if name in self._models else self._default_model
        try:
            reply = await asking.ask(context, self._models[name], self._system, self._schemas)
            if not (reply.message.text.strip() or reply.message.calls or any(said.files for said in own)):
                await context.write(runs.add_tokens, context.run.id, reply.input_tokens, reply.output_tokens)
                reply = await asking.ask(context, self._models[name], self._system, self._schemas)
        except ModelError as error:
            text = context.say(f"model.{error.cause}", model=name, detail=asking.detail(context, error))
            # What a provider has refused once, it would refuse in every later request.
            return State(
                ending=Ending("failed", text, joins_history=error.cause not in ("refused", "too_long"))
            )
        if not reply.message.calls:
            return State(ending=await answer.conclude(context, reply))
        await context.write(_store_calls, context.run.id, reply)
        own.append(reply.message)
        return State(ending=None)

    async def _act(self, state: State, runtime: Runtime[RunContext]) -> State:
        context = runtime.context
        await gate.run_calls(context, self._tools)
        transcript = context.transcript
        transcript.own += await context.write(transcript.read_inbox, context.run, self._services.timezone)
        return state


async def _has_ended(state: State) -> bool:
    return state["ending"] is not None


def _store_calls(tx: Transaction, run_id: int, reply: Reply) -> None:
    """Before they run: asked afresh after a crash, the model would repeat their side effects."""
    history.append(tx, run_id, reply.message)
    runs.add_tokens(tx, run_id, reply.input_tokens, reply.output_tokens)
