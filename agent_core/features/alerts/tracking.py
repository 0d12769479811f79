"""Decides whether an alert's report is a new firing, a repeat, a change or out of date, and stores it."""

from collections.abc import Iterable

from agent_core.common.signals import Rescheduled
from agent_core.db.database import Transaction
from agent_core.features.alerts import store
from agent_core.features.alerts.payloads import AlertReport
from agent_core.features.alerts.store import Alert

OUT_OF_ORDER_SECONDS = 120.0  # a later repeat of a resolved firing means it was resolved by mistake
FLAP_WINDOW_SECONDS = 1_800.0  # an alert that is back sooner is still the same firing
MAX_SILENCE_SECONDS = 6 * 3_600.0  # after this, an alert without a start time is a new firing
MAX_IMMEDIATE_CHANGES = 3  # posted without a pause: resolved, firing again, resolved
FLAP_PAUSE_SECONDS = 600.0
MIN_REMINDER_SECONDS, MAX_REMINDER_SECONDS = 300.0, 3 * 3_600.0  # between reminders; the pause doubles


def record(tx: Transaction, hook: str, reports: Iterable[AlertReport]) -> None:
    """Store the reports, and wake the notifier if there is something to post."""
    needs_posting = [_record(tx, hook, report) for report in reports]
    if any(needs_posting):
        tx.announce(Rescheduled())


def _record(tx: Transaction, hook: str, report: AlertReport) -> bool:
    """Store one report, and return whether it calls for a message."""
    known = store.latest(tx, hook, report.fingerprint)
    reported = {key: value for key, value in vars(report).items() if key != "ends_at"}
    if known is None or _is_new_firing(known, report, tx.now):
        if known and known.status == "firing":
            store.update(tx, known.id, status="lapsed", changed_at=tx.now)
        store.add(tx, hook=hook, **reported)
        return True
    if _is_out_of_date(known, report, tx.now):
        return False

    # A resolve has fewer details than the firing had, so it changes only the status.
    changed = reported if report.status == "firing" else {"status": report.status}
    due_at = None
    if report.status != known.status:
        changed |= {"changed_at": tx.now, "changes": known.changes + 1}
        due_at = (
            tx.now
            if known.changes < MAX_IMMEDIATE_CHANGES
            else max(tx.now, known.told_at + FLAP_PAUSE_SECONDS)
        )
    elif report.status == "firing" and _deserves_reminder(known, tx.now):
        due_at = tx.now
    store.update(tx, known.id, **changed, heard_at=tx.now, due_at=known.due_at or due_at)
    return due_at is not None


def _is_new_firing(known: Alert, report: AlertReport, now: float) -> bool:
    if report.status == "resolved":
        return False
    if known.status == "resolved":
        return now - known.changed_at > FLAP_WINDOW_SECONDS
    if report.starts_at and known.starts_at:  # its resolve was lost, or the sender sends none
        return (
            report.starts_at - known.starts_at > FLAP_WINDOW_SECONDS
            and now - known.heard_at > FLAP_WINDOW_SECONDS
        )
    return now - known.heard_at > MAX_SILENCE_SECONDS


def _is_out_of_date(known: Alert, report: AlertReport, now: float) -> bool:
    """Detect a late report, such as a retry or the copy from the second Alertmanager of a pair."""
    if known.starts_at is None or report.starts_at is None:
        return False
    if report.status == "resolved":  # of an earlier firing
        return report.ends_at is not None and max(report.starts_at, report.ends_at) < known.starts_at
    is_resolved = report.starts_at == known.starts_at and known.status == "resolved"
    return (
        is_resolved or report.starts_at < known.starts_at
    ) and now - known.changed_at < OUT_OF_ORDER_SECONDS


def _deserves_reminder(known: Alert, now: float) -> bool:
    pause = min(max(known.told_at - known.created_at, MIN_REMINDER_SECONDS), MAX_REMINDER_SECONDS)
    return not known.folded and (not known.told or now - known.told_at >= pause)
