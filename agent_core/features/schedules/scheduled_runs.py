"""Starts a schedule's run, and decides what the chat is told when it ends."""

from dataclasses import replace
from datetime import tzinfo

from agent_core.common import time_zones
from agent_core.common.messages import InputPart
from agent_core.common.roles import Role
from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.features.schedules import store
from agent_core.features.schedules.service import format_local_time, next_run_times
from agent_core.features.schedules.store import Schedule
from agent_core.identity import rooms
from agent_core.outbox import outbox
from agent_core.runs import inbox, runs
from agent_core.runs.lifecycle import RunClaim, RunResult
from agent_core.runs.runs import RunKind, Speaker

LATE_AFTER_SECONDS = 120
MAX_CONSECUTIVE_FAILURES = 3
NO_NEWS_MARKER = "NOTHING_TO_REPORT"


def enqueue_run(
    tx: Transaction, schedule: Schedule, role: Role | None, say: Translator, zone: tzinfo
) -> None:
    """Queue a due schedule's run and store its next time, together. Missed times become one run."""
    due_at = schedule.next_at if schedule.next_at and schedule.next_at <= tx.now else None
    store.update(tx, schedule.id, asked_now=False)
    if role is None or role < Role.member:
        pause_unauthorized(tx, schedule, say)
        return
    if due_at and schedule.cron:
        store.update(tx, schedule.id, next_at=next(iter(next_run_times(schedule, zone, tx.now)), None))
    elif due_at:
        store.delete(tx, schedule.id)
    if schedule.cron and schedule.last_run_id and runs.get(tx, schedule.last_run_id).state != "ended":
        return  # no overlap, and no burst afterwards

    speaker = Speaker(schedule.owner_id, schedule.owner, schedule.language, min(role, schedule.role))
    conversation = rooms.current_conversation(tx, schedule.address)
    origin = {"schedule_id": schedule.id, "due_at": due_at or tx.now, "folder": schedule.folder}
    run_id = runs.create(tx, conversation, speaker, "", RunKind.SCHEDULE, **origin)
    note = (
        f"[This is schedule {schedule.id} falling due, not a new message. Do it now; if it is a reminder, "
        f"give the reminder. Do not schedule it again. If it is a check and there is nothing new, "
        f"answer only {NO_NEWS_MARKER}.]"
    )
    part = InputPart(schedule.prompt, notes=[note])
    inbox.add(tx, schedule.address.platform, f"schedule:{run_id}", run_id, part, None, 0)
    store.update(tx, schedule.id, last_run_id=run_id)


def pause_unauthorized(tx: Transaction, schedule: Schedule, say: Translator) -> None:
    """Pause a schedule whose owner may no longer have one."""
    store.update(tx, schedule.id, state="paused", next_at=None, asked_now=False)
    to = outbox.Destination(schedule.address, "", schedule.language)
    outbox.post(tx, to, say(schedule.language, "schedule.no_rights", id=schedule.id, name=schedule.owner))


def finish_run(
    tx: Transaction, claim: RunClaim, result: RunResult, say: Translator, zone: tzinfo
) -> RunResult:
    """Count a scheduled run's failure or success, and return the result to post.

    A check with no news is silent. A schedule that keeps failing reports that once, and is then paused.
    """
    run = runs.get(tx, claim.run.id)
    schedule, language, parts = store.get(tx, run.schedule_id or 0), run.speaker.language, [result.text]
    failures = 0 if result.outcome in ("answered", "asked") else 1 + (schedule.failures if schedule else 0)
    if schedule:
        store.update(tx, schedule.id, failures=failures)
    if schedule and failures >= MAX_CONSECUTIVE_FAILURES:
        store.update(tx, schedule.id, state="paused", next_at=None)
        parts.append(say(language, "schedule.gave_up", id=schedule.id, times=failures))
    elif failures > 1:
        return replace(result, text="")
    elif failures and not schedule:  # it will not come again, so its words must not be lost
        parts.append(say(language, "schedule.was", prompt=claim.transcript.run_messages[0].text))
    elif NO_NEWS_MARKER in result.text:
        # Words before the marker may be an alert about something else, so they are sent.
        before, _, after = (part.strip("\n *_`.:") for part in result.text.partition(NO_NEWS_MARKER))
        if not before and "\n" not in after and "⚠" not in after:
            return replace(result, text="", joins_history=False)
        parts = [result.text.replace(NO_NEWS_MARKER, "").strip()]
    heading = say(language, "schedule.result", id=run.schedule_id)
    if run.due_at and run.started_at and run.started_at - run.due_at > LATE_AFTER_SECONDS:
        zone = time_zones.get_or_default(schedule.timezone if schedule else run.speaker.timezone, zone)
        heading += " " + say(language, "schedule.late", due=format_local_time(run.due_at, zone))
    return replace(result, text="\n\n".join([heading, *parts]) if any(parts) else "")
