"""Ends a run that goes round in circles, or has used up its steps, time, tokens or budget."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from agent_core.agent import answer, budget_checks, model_request
from agent_core.common.messages import Message, ModelToolCall
from agent_core.db.database import Transaction
from agent_core.llm.spec import ModelError
from agent_core.runs.lifecycle import RunResult
from agent_core.runs.runs import RunKind
from agent_core.tools.interfaces import Spending
from agent_core.tools.run_context import RunContext

MAX_ALERT_STEPS = 40  # nobody asked for that run, or is watching it
WARN_AFTER_REPEATED_TURNS = 2  # model turns in a row that brought nothing new
STOP_AFTER_REPEATED_TURNS = 5
MAX_COMPARED_MESSAGES = 100  # messages
MAX_COMPARED_CHARS = 500  # at each end of a result: the middle of a large one names a new file each time

_WARNING = Message("note", "You are repeating calls and getting nothing new. Try another way, or answer now.")
_WRAP_UP = Message(
    "note",
    "The work is paused here, at a limit. Call no tool. Tell the user briefly what is done, with the paths "
    "of any finished files, and what is left. Take it up again if they say to continue.",
)
_SPENT = Message(
    "note", "That task was paused, as a budget was spent. Take it up again if they say to continue."
)


async def check(context: RunContext) -> RunResult | None:
    """Comes before each model call."""
    job, options, own = context.job, context.services.options, context.transcript.own
    if job.tokens >= options.max_tokens:
        return await _pause(context, context.say("limit.tokens", limit=f"{options.max_tokens:,}"), ask=False)
    steps = (
        min(options.max_steps, MAX_ALERT_STEPS) if job.claim.run.kind == RunKind.ALERT else options.max_steps
    )
    if job.steps >= steps:
        return await _pause(context, context.say("limit.steps", limit=steps), ask=context.is_lead)
    if time.monotonic() - job.began >= options.max_minutes * 60:
        return await _pause(
            context, context.say("limit.time", limit=options.max_minutes), ask=context.is_lead
        )
    if (most := context.profile.max_steps) and sum(said.role == "assistant" for said in own) >= most:
        return await _pause(context, context.say("limit.steps", limit=most), ask=True)
    stale = count_repeated_turns(own[-MAX_COMPARED_MESSAGES:])
    if stale >= STOP_AFTER_REPEATED_TURNS:
        return await _pause(context, context.say("limit.loop"), ask=False)
    if stale == WARN_AFTER_REPEATED_TURNS and own[-1].role == "tool":
        await context.keep(_WARNING)
    return None


async def stop_for_budget(context: RunContext, over: budget_checks.BudgetExceededError) -> RunResult:
    """A sub-agent only reports it: its lead is stopped by the same budget, and tells the chat."""
    if not context.is_lead:
        return RunResult("limited", _so_far(context, "It was stopped here, as a budget is spent."))

    def stop(tx: Transaction) -> list[str]:
        return [context.services.parts[Spending].stop(tx, context.run, budget) for budget in over.spent]

    reason = "\n\n".join(await context.write(stop))
    if context.run.kind == RunKind.COMPACT:
        return RunResult("limited", reason)
    if context.run.kind == RunKind.REQUEST:
        reason += " " + context.say("spent.kept")
    return RunResult("limited", _so_far(context, reason), _SPENT)


def count_repeated_turns(messages: Sequence[Message]) -> int:
    """How many of the last model turns only repeated earlier calls, with the same result or failing again."""
    turns: list[set[tuple[str, str, str]]] = []
    calls: dict[str, tuple[str, str]] = {}
    for message in messages:
        if message.role == "user":
            turns, calls = [], {}
        elif message.role == "assistant":
            calls = {call.id: (call.name, _gist(call)) for call in message.calls}
            turns.append(set())
        elif message.call_id in calls:
            ends = message.text[:MAX_COMPARED_CHARS] + message.text[-MAX_COMPARED_CHARS:]
            turns[-1].add((*calls[message.call_id], "" if message.failed else ends))
    seen: set[tuple[str, str, str]] = set()
    stale = 0
    for turn in turns:
        stale = stale + 1 if turn <= seen else 0
        seen |= turn
    return stale


def _gist(call: ModelToolCall) -> str:
    """A model that goes round in circles often words the progress line anew."""
    return json.dumps({**json.loads(call.arguments), "description": ""}, sort_keys=True)


async def _pause(context: RunContext, reason: str, *, ask: bool) -> RunResult:
    """The user gets the work so far: in the model's words if it may be asked, else from the plan."""
    if context.transcript.own[-1] != _WRAP_UP:
        await context.keep(_WRAP_UP)
    if context.is_lead:
        reason += " " + context.say("limit.continue")
    try:
        reply = await model_request.request_reply(context) if ask else None
    except ModelError:
        reply = None
    except budget_checks.BudgetExceededError as over:
        return await stop_for_budget(context, over)
    if reply and reply.message.text.strip() and not reply.message.calls:
        ending = await answer.build_result(context, reply)
        return replace(ending, outcome="limited", text=f"{ending.text}\n\n{reason}")
    return RunResult("limited", _so_far(context, reason), usage=reply.usage if reply else None)


def _so_far(context: RunContext, reason: str) -> str:
    own = context.transcript.own
    words = next((said.text for said in reversed(own) if said.role == "assistant" and said.text.strip()), "")
    return "\n\n".join(filter(None, [words, _plan(context), *answer.failure_notices(context), reason]))


def _plan(context: RunContext) -> str:
    own = context.transcript.own
    failed = {said.call_id for said in own if said.failed}
    plans = [c for said in own for c in said.calls if c.name == "write_todos" and c.id not in failed]
    todos = json.loads(plans[-1].arguments)["todos"] if plans else []
    return "\n".join(context.say(f"plan.{todo['status']}", step=todo["content"]) for todo in todos)
