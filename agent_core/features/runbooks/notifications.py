"""What the chat is told of a runbook, in our own words. Each function is one transaction.

A call's fate is told once, under the call's key. That needs no lease: a run that was stopped has still acted.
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


def result_text_key(report: RunbookResult, order: RunbookInvocation) -> tuple[str, dict[str, object]]:
    """The catalogue's key for how it ended, and the values for that."""
    code, end = report.code or 0, str(report.end)
    if end == "exited":
        end = "done" if code == 0 else "failed" if code > 0 else "signalled"
    return f"runbook.{end}", {"code": abs(code), "seconds": order.book.timeout}


def was_posted(tx: Transaction, context: RunContext, position: int) -> bool:
    return outbox.find(tx, context.key(position)) is not None


def post_result(
    tx: Transaction, context: RunContext, position: int, order: RunbookInvocation, report: RunbookResult
) -> None:
    job, changes = context.job.claim.run, not order.book.read_only
    if report.end == "interrupted" and not changes:
        return  # either the run is over, or it will make the call again
    if report.end == "interrupted" and not runs.get(tx, job.id).stop_asked:
        post_interrupted(tx, context, position, order.words)
    elif not was_posted(tx, context, position):
        key, values = result_text_key(report, order)
        line = context.say(key, what=order.words, **values)
        if changes and key not in ("runbook.done", "runbook.failed", "runbook.unstarted"):
            line += " " + context.say("runbook.partly")
        parts = [line, context.say("runbook.asked_by", name=job.speaker.name)]
        if report.output:
            parts.append(code_block(_shortened(report.output)))
        if len(report.output) > MAX_OUTPUT_CHARS:
            parts.append(context.say("runbook.shortened"))
        outbox.post(tx, job.destination, "\n\n".join(parts), key=context.key(position))


def post_interrupted(tx: Transaction, context: RunContext, position: int, words: str) -> None:
    if not was_posted(tx, context, position):
        say = context.say
        text = "\n\n".join(
            [say("runbook.cut_off"), code_block(f"/run {words}"), say("runbook.retry_or_skip")]
        )
        commands = {
            say("runbook.retry"): f"/run {words}",
            say("runbook.skip"): f"/run {invocation.SKIP_FLAG} {words}",
        }
        _offer(tx, context, words, text, commands, context.key(position))


def post_proposal(tx: Transaction, context: RunContext, order: RunbookInvocation) -> bool:
    """Whether the chat has the proposal, now or from earlier in this run."""
    job, say, command = context.job.claim.run, context.say, f"/run {order.words}"
    shown = code_block(f"{command}\n{context.services.secrets.redact(order.act.shown)}")
    for number in range(MAX_PROPOSALS):
        key = f"{job.conversation.id[:12]}-{job.id}-p{number}"
        if (earlier := outbox.find(tx, key)) is None:
            text = "\n\n".join([say("runbook.proposal"), shown, say("runbook.take", name=order.book.name)])
            _offer(tx, context, order.words, text, {say("runbook.request"): command}, key)
        if earlier is None or shown in earlier.text:
            return True
    return False


def _offer(
    tx: Transaction, context: RunContext, words: str, text: str, commands: dict[str, str], key: str
) -> None:
    # Not as a reply, which on some platforms only the asker would see.
    to = replace(context.job.claim.run.destination, reply_to="")
    cards.show(tx, to, invocation.card_topic(to.address.room_id, words), text, commands, key=key)


def _shortened(output: str) -> str:
    half = MAX_OUTPUT_CHARS // 2
    return output if len(output) <= MAX_OUTPUT_CHARS else output[:half] + TRUNCATION_MARKER + output[-half:]
