"""The one gate in front of every tool. It checks, journals, redacts and bounds each call."""

import asyncio
import itertools
import logging

from pydantic import ValidationError

from agent_core.agent import compaction
from agent_core.agent.context import RunContext
from agent_core.events import Step
from agent_core.messages import Call, Message
from agent_core.roles import Role
from agent_core.store import events, journal, leases
from agent_core.store.database import StoreError, Transaction
from agent_core.tools.base import Result, Tool, ToolError
from agent_core.workspace import WORKING, WorkspaceError

log = logging.getLogger(__name__)

RESULT_CHARS = 16_000
TURN_CHARS = 48_000  # shared by the results of one model turn
LEAST_RESULT_CHARS = 1_000

UNKNOWN = (
    "The bot was restarted during this call, so its outcome is unknown and it was not run again. "
    "Check what it did before you repeat any of it."
)


async def run_calls(context: RunContext) -> None:
    """Answer the calls of the model's last turn in order: it may write a file and send it in one turn."""
    tools, calls = context.profile.tools, context.transcript.unanswered_calls()
    window = compaction.room(context)  # in tokens: so a turn's results take about a third of it
    room = max(LEAST_RESULT_CHARS, min(RESULT_CHARS, min(TURN_CHARS, window) // max(len(calls), 1)))
    for together, batch in itertools.groupby(
        calls, lambda at: at[1].name in tools and tools[at[1].name].concurrent
    ):
        if not together:
            for position, call in batch:
                await _answer(context, call, position, room)
            continue
        try:
            async with asyncio.TaskGroup() as tasks:
                for position, call in batch:
                    tasks.create_task(_answer(context, call, position, room))
        except ExceptionGroup as group:
            raise group.exceptions[0] from None


async def _answer(context: RunContext, call: Call, position: int, room: int) -> None:
    try:
        tool = _admit(context, call)
    except ToolError as refusal:
        result, outcome = await _refuse(context, refusal, position)
    else:
        result, outcome = await _perform(context, tool, call, position)
    text = await _bounded(context, context.services.secrets.redact(result.text), room, position)
    fields = {**vars(result), "text": text, "failed": result.failed or outcome != "done"}
    message = Message("tool", call_id=call.id, **fields)
    await context.write(journal.finish, context.run, position, call, message, outcome)
    context.transcript.add(message)
    async with context.answered:
        context.answered.notify_all()


def _admit(context: RunContext, call: Call) -> Tool:
    tools = context.profile.tools
    if context.transcript.has_asked():
        raise ToolError("you have asked a question, and must wait for the answer.")
    if call.name not in tools:
        raise ToolError(f"there is no tool called {call.name}. The tools are: {', '.join(tools)}.")
    if call.problem:
        raise ToolError(f"the arguments cannot be used, as {call.problem}. Send the call again.")
    kind = tools[call.name]
    if context.run.speaker.role < Role.member and not kind.read_only:
        raise ToolError("the speaker may use only read-only tools.")
    try:
        tool = kind.model_validate_json(call.arguments)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise ToolError(f"the arguments are wrong ({'; '.join(problems)}).") from None
    tool.check(context)
    return tool


async def _refuse(
    context: RunContext, reason: ToolError, position: int
) -> tuple[Result, journal.CallOutcome]:
    """A call that was admitted before a restart may be refused after it, as when the shell is now off."""
    if await context.services.db.run(journal.was_started, context.run.id, position):
        return Result(UNKNOWN), "unknown"
    return Result(f"Not run: {reason}"), "refused"


async def _perform(
    context: RunContext, tool: Tool, call: Call, position: int
) -> tuple[Result, journal.CallOutcome]:
    def begin(tx: Transaction) -> bool:
        if not journal.was_started(tx, context.run.id, position):
            journal.start(tx, context.run, position, call)
        elif not (tool.read_only or tool.repeatable):
            return False
        events.record(tx, context.run.id, Step(call.name, tool.description or ""), announce=context.is_lead)
        return True

    # The turn is taken first, so that a call which was only waiting at a crash counts as not begun.
    async with tool.turn(context, position):
        if not await context.write(begin):
            return Result(UNKNOWN), "unknown"
        try:
            return await tool.run(context, position), "done"
        except (ToolError, WorkspaceError) as error:
            return Result(f"Error: {error}"), "failed"
        except (leases.Stopped, leases.LeaseLost, StoreError):
            raise
        except Exception as error:
            log.exception("The tool %s failed in run %d", call.name, context.run.id)
            return Result(f"Error: the tool failed unexpectedly ({type(error).__name__})."), "failed"


async def _bounded(context: RunContext, text: str, room: int, position: int) -> str:
    if len(text) <= room:
        return text
    path = f"{WORKING}/.results/{context.run.id}-{position}.txt"

    def save() -> None:
        with context.workspace.open(path, "wb") as file:
            file.write(text.encode())

    try:
        await asyncio.to_thread(save)
        rest = f"The whole text is in {path}: read it in parts, or search it."
    except (WorkspaceError, OSError):
        rest = "The whole text could not be saved."
    half = room // 2
    gap = f"[Cut: {len(text) - 2 * half:,} characters are left out here. {rest}]"
    return f"{text[:half]}\n\n{gap}\n\n{text[-half:]}"
