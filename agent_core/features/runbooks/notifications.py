"""Posts a runbook's result or proposal to the chat, in the bot's words and not the model's.

Each function is one transaction. A call's outcome is posted once, under the call's key. That needs no lease,
because a run that was stopped has still had its effect.
"""

from dataclasses import replace

from agent_core.common.translation import code_block
from agent_core.db.database import Transaction
from agent_core.features.runbooks import invocation
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.features.runbooks.process import TRUNCATION_MARKER, RunbookResult
from agent_core.outbox import cards, outbox
from agent_core.runs import runs
from agent_core.tools.run_context import RunContext

MAX_OUTPUT_CHARS = 3_000
MAX_PROPOSALS = 3  # of one run, with its sub-agents


def result_text_key(result: RunbookResult, request: RunbookInvocation) -> tuple[str, dict[str, object]]:
    """Return the key of the text that says how the runbook ended, and the values for that text."""
    code, end = result.code or 0, str(result.end)
    if end == "exited":
        end = "done" if code == 0 else "failed" if code > 0 else "signalled"
    return f"runbook.{end}", {"code": abs(code), "seconds": request.runbook.timeout}


def was_posted(tx: Transaction, context: RunContext, position: int) -> bool:
    return outbox.find(tx, context.idempotency_key(position)) is not None


def post_result(
    tx: Transaction, context: RunContext, position: int, request: RunbookInvocation, result: RunbookResult
) -> None:
    """Post how the runbook ended and its output, unless that has been posted already."""
    lead, changes = context.shared.claim.run, not request.runbook.read_only
    if result.end == "interrupted" and not changes:
        return  # either the run is over, or it will make the call again
    if result.end == "interrupted" and not runs.get(tx, lead.id).stop_asked:
        post_interrupted(tx, context, position, request.command_text)
    elif not was_posted(tx, context, position):
        key, values = result_text_key(result, request)
        line = context.say(key, what=request.command_text, **values)
        if changes and key not in ("runbook.done", "runbook.failed", "runbook.unstarted"):
            line += " " + context.say("runbook.partly")
        parts = [line, context.say("runbook.asked_by", name=lead.speaker.name)]
        if result.output:
            parts.append(code_block(_shortened(result.output)))
        if len(result.output) > MAX_OUTPUT_CHARS:
            parts.append(context.say("runbook.shortened"))
        outbox.post(tx, lead.destination, "\n\n".join(parts), key=context.idempotency_key(position))


def post_interrupted(tx: Transaction, context: RunContext, position: int, command_text: str) -> None:
    """Post that a runbook was interrupted, with buttons to retry or skip it."""
    if not was_posted(tx, context, position):
        say = context.say
        text = "\n\n".join(
            [say("runbook.cut_off"), code_block(f"/run {command_text}"), say("runbook.retry_or_skip")]
        )
        commands = {
            say("runbook.retry"): f"/run {command_text}",
            say("runbook.skip"): f"/run {invocation.SKIP_FLAG} {command_text}",
        }
        _post_card(tx, context, command_text, text, commands, context.idempotency_key(position))


def post_proposal(tx: Transaction, context: RunContext, request: RunbookInvocation) -> bool:
    """Post a card that proposes a runbook, once. Return False if the run has reached its limit."""
    lead, say, command = context.shared.claim.run, context.say, f"/run {request.command_text}"
    shown = code_block(f"{command}\n{context.services.secrets.redact(request.action.shown)}")
    for number in range(MAX_PROPOSALS):
        key = f"{lead.conversation.id[:12]}-{lead.id}-p{number}"
        if (earlier := outbox.find(tx, key)) is None:
            text = "\n\n".join(
                [say("runbook.proposal"), shown, say("runbook.take", name=request.runbook.name)]
            )
            _post_card(tx, context, request.command_text, text, {say("runbook.request"): command}, key)
        if earlier is None or shown in earlier.text:
            return True
    return False


def _post_card(
    tx: Transaction, context: RunContext, command_text: str, text: str, commands: dict[str, str], key: str
) -> None:
    # Not as a reply, which on some platforms only the asker would see.
    to = replace(context.shared.claim.run.destination, reply_to="")
    cards.show(tx, to, invocation.card_topic(to.address.room_id, command_text), text, commands, key=key)


def _shortened(output: str) -> str:
    half = MAX_OUTPUT_CHARS // 2
    return output if len(output) <= MAX_OUTPUT_CHARS else output[:half] + TRUNCATION_MARKER + output[-half:]
