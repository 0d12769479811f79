"""One turn of the model: it ends the run, or asks for tools."""

from agent_core.agent import answer, asking, guards
from agent_core.agent.context import RunContext
from agent_core.agent.spending import OverBudget
from agent_core.messages import Message
from agent_core.models.spec import ModelError
from agent_core.runs.lifecycle import Ending

_ACT = Message(
    "note",
    "Your reply only wrote about tool calls, so nothing ran and nothing was sent. Make the next call for "
    "real, in the function-calling format. If none is needed, give your answer again.",
)


async def think(context: RunContext) -> Ending | None:
    """None if it asked for tools."""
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
