"""Decides what a report means: a new firing, a repeat, a change, or news that has been overtaken."""

from collections.abc import Iterable

from agent_core.common.signals import Rescheduled
from agent_core.db.database import Transaction
from agent_core.features.alerts import store
from agent_core.features.alerts.payloads import AlertReport
from agent_core.features.alerts.store import Alert

OUT_OF_ORDER_SECONDS = 120.0  # after that, the same firing is one that was resolved by mistake
FLAP_WINDOW_SECONDS = 1_800.0  # an alert that is back sooner is still the same firing
MAX_SILENCE_SECONDS = 6 * 3_600.0  # after which one that gives no start time is a new firing
MAX_IMMEDIATE_CHANGES = 3  # those that are told at once: resolved, firing again, resolved
FLAP_PAUSE_SECONDS = 600.0
MIN_REMINDER_SECONDS, MAX_REMINDER_SECONDS = 300.0, 3 * 3_600.0  # between reminders; the pause doubles


def record(tx: Transaction, hook: str, reports: Iterable[AlertReport]) -> None:
    """The chat is told later, from what is stored here."""
    news = [_record(tx, hook, report) for report in reports]
    if any(news):
        tx.announce(Rescheduled())


def _record(tx: Transaction, hook: str, report: AlertReport) -> bool:
    known = store.latest(tx, hook, report.fingerprint)
    said = {key: value for key, value in vars(report).items() if key != "ends_at"}
    if known is None or _is_new_firing(known, report, tx.now):
        if known and known.status == "firing":
            store.update(tx, known.id, status="lapsed", changed_at=tx.now)
        store.add(tx, hook=hook, **said)
        return True
    if _is_overtaken(known, report, tx.now):
        return False

    # A resolve says less than the firing did, so it replaces none of that.
    changed = said if report.status == "firing" else {"status": report.status}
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


def _is_overtaken(known: Alert, report: AlertReport, now: float) -> bool:
    """A retry, or the copy from the other of a pair of Alertmanagers, may come after the next report."""
    if known.starts_at is None or report.starts_at is None:
        return False
    if report.status == "resolved":  # of an earlier firing
        return report.ends_at is not None and max(report.starts_at, report.ends_at) < known.starts_at
    is_over = report.starts_at == known.starts_at and known.status == "resolved"
    return (is_over or report.starts_at < known.starts_at) and now - known.changed_at < OUT_OF_ORDER_SECONDS


def _deserves_reminder(known: Alert, now: float) -> bool:
    pause = min(max(known.told_at - known.created_at, MIN_REMINDER_SECONDS), MAX_REMINDER_SECONDS)
    return not known.folded and (not known.told or now - known.told_at >= pause)
