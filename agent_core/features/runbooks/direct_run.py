"""Works the run that /run has queued: its one stored call goes through the gate, and no model is asked."""

from agent_core.db.database import Transaction
from agent_core.features.runbooks import invocation, notifications
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.features.runbooks.settings import Runbooks, Unfit
from agent_core.features.runbooks.tools import RunRunbook
from agent_core.outbox import outbox
from agent_core.policy.settings import Policy
from agent_core.runs import approvals, history, journal
from agent_core.runs.lifecycle import RunResult
from agent_core.tools import authorization, executor
from agent_core.tools.run_context import RunContext

CALL_POSITION = 1  # of the call, after the message that holds it


async def execute(context: RunContext) -> RunResult:
    transcript = context.transcript
    if not transcript.own:  # a run that has yet to start is loaded without messages
        transcript.add((await context.services.db.run(history.of_run, context.run.id))[0])
    call = RunRunbook.model_validate_json(transcript.own[0].calls[0].arguments)
    if transcript.unanswered_calls():
        await context.write(_announce_repeat, context, call)
        await executor.run_calls(context)
    text = await context.write(_last_words, context, call)
    return RunResult("failed" if transcript.own[-1].failed else "answered", text, joins_history=False)


def _announce_repeat(tx: Transaction, context: RunContext, call: RunRunbook) -> None:
    """The gate makes a read-only call again after a restart."""
    book = context.services.sections[Runbooks].get(call.book)
    begun = journal.was_started(tx, context.run.id, CALL_POSITION)
    if book and book.read_only and begun and not notifications.was_posted(tx, context, CALL_POSITION):
        outbox.post(tx, context.run.destination, context.say("runbook.again", name=book.name))


def _last_words(tx: Transaction, context: RunContext, call: RunRunbook) -> str:
    """Why it was not run, unless the chat knows what became of it."""
    sections, given = context.services.sections, call.parameters or {}
    if journal.was_started(tx, context.run.id, CALL_POSITION):
        notifications.post_interrupted(
            tx, context, CALL_POSITION, invocation.format_command(call.book, given)
        )
        return ""
    asked = approvals.of_run(tx, context.run.id)
    if asked and asked[-1].state in ("denied", "expired"):
        return ""
    try:
        book = RunbookInvocation.checked(sections[Runbooks], call.book, given).book
    except Unfit:
        return context.say("runbook.changed", name=call.book)
    standing = authorization.current_permissions(tx, context)
    if standing is None:
        return context.say("access.run_stopped", name=context.run.speaker.name)
    if why := invocation.refusal_reason(book, sections[Policy], standing):
        return context.say(why.key, **why.values)
    # What stood in its way is gone, so only the gate's own words can tell.
    return context.say("runbook.late", name=book.name) if asked else context.transcript.own[-1].text
