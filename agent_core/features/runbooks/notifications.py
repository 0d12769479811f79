"""What the chat is told of a runbook, in our own words. Each function is one transaction.

A call's fate is told once, under the call's key. That needs no lease: a run that was stopped has still acted.
"""

from dataclasses import replace

from agent_core.common.translation import fenced
from agent_core.db.database import Transaction
from agent_core.features.runbooks import invocation
from agent_core.features.runbooks.invocation import Order
from agent_core.features.runbooks.process import GAP, Report
from agent_core.outbox import cards, outbox
from agent_core.runs import runs
from agent_core.tools.run_context import RunContext

SHOWN_CHARS = 3_000
MOST_PROPOSALS = 3  # of one run, with its sub-agents


def verdict(report: Report, order: Order) -> tuple[str, dict[str, object]]:
    """The catalogue's key for how it ended, and the values for that."""
    code, end = report.code or 0, str(report.end)
    if end == "exited":
        end = "done" if code == 0 else "failed" if code > 0 else "signalled"
    return f"runbook.{end}", {"code": abs(code), "seconds": order.book.timeout}


def was_told(tx: Transaction, context: RunContext, position: int) -> bool:
    return outbox.find(tx, context.key(position)) is not None


def outcome(tx: Transaction, context: RunContext, position: int, order: Order, report: Report) -> None:
    job, changes = context.job.claim.run, not order.book.read_only
    if report.end == "interrupted" and not changes:
        return  # either the run is over, or it will make the call again
    if report.end == "interrupted" and not runs.get(tx, job.id).stop_asked:
        cut_off(tx, context, position, order.words)
    elif not was_told(tx, context, position):
        key, values = verdict(report, order)
        line = context.say(key, what=order.words, **values)
        if changes and key not in ("runbook.done", "runbook.failed", "runbook.unstarted"):
            line += " " + context.say("runbook.partly")
        parts = [line, context.say("runbook.asked_by", name=job.speaker.name)]
        if report.output:
            parts.append(fenced(_shortened(report.output)))
        if len(report.output) > SHOWN_CHARS:
            parts.append(context.say("runbook.shortened"))
        outbox.post(tx, job.destination, "\n\n".join(parts), key=context.key(position))


def cut_off(tx: Transaction, context: RunContext, position: int, words: str) -> None:
    if not was_told(tx, context, position):
        say = context.say
        text = "\n\n".join([say("runbook.cut_off"), fenced(f"/run {words}"), say("runbook.retry_or_skip")])
        commands = {
            say("runbook.retry"): f"/run {words}",
            say("runbook.skip"): f"/run {invocation.SKIP} {words}",
        }
        _offer(tx, context, words, text, commands, context.key(position))


def propose(tx: Transaction, context: RunContext, order: Order) -> bool:
    """Whether the chat has the proposal, now or from earlier in this run."""
    job, say, command = context.job.claim.run, context.say, f"/run {order.words}"
    shown = fenced(f"{command}\n{context.services.secrets.redact(order.act.shown)}")
    for number in range(MOST_PROPOSALS):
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
    cards.show(tx, to, invocation.matter(to.address.room_id, words), text, commands, key=key)


def _shortened(output: str) -> str:
    half = SHOWN_CHARS // 2
    return output if len(output) <= SHOWN_CHARS else output[:half] + GAP + output[-half:]
