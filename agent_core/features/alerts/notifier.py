"""Posts alerts, and their updates and reminders, to their hook's chat.

Alerts beyond the hook's rate limit are collected in a digest.
"""

from dataclasses import dataclass

from agent_core.common.data_folder import DataFolder
from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.features.alerts import formatting, investigation, store, threads, tracking
from agent_core.features.alerts.settings import Hook
from agent_core.features.alerts.store import Alert, HookDestination
from agent_core.outbox import outbox

MAX_BURST_MESSAGES = 10  # new threads and reminders
REFILL_SECONDS = 60.0  # until the rate limit allows one more message
DIGEST_DELAY_SECONDS = 10.0
DIGEST_INTERVAL_SECONDS = 60.0
BATCH_SIZE = 500


@dataclass(frozen=True)
class NextNotification:
    """When the notifier has to run again."""

    due_at: float | None
    awaits_delivery: bool  # there is more to do once a first message or an answer has been sent


@dataclass(frozen=True)
class AlertNotifier:
    """Posts the alerts of one hook."""

    hook: Hook
    private: bool  # judged by the form of the chat's id
    has_threads: bool
    home: DataFolder
    say: Translator

    def notify_due(self, tx: Transaction) -> NextNotification:
        """Post all that is due, start the waiting investigations, and return when to run again."""
        name = self.hook.name
        threads.save_message_ids(tx, name)
        destination = store.hook_destination(
            tx, name, self.hook.platform, self.hook.chat, private=self.private
        )
        self._post_due(tx, destination)
        if (digest_at := self._next_digest_at(tx, destination.digest_at)) and digest_at <= tx.now:
            self._post_digest(tx, destination)
            digest_at = self._next_digest_at(tx, tx.now)
        retry_at = investigation.retry_postponed(tx, self.hook)
        any_waiting = investigation.process_queue(tx, self.hook, self.say)
        due_at = min(
            filter(None, (store.next_due(tx, name, folded=False), digest_at, retry_at)), default=None
        )
        return NextNotification(due_at, any_waiting or bool(store.unsent(tx, name)))

    def _post_due(self, tx: Transaction, destination: HookDestination) -> None:
        rested_at, posted, folded = max(destination.rested_at, tx.now), [], []
        for alert in store.due(tx, self.hook.name, BATCH_SIZE, folded=False):
            is_change = alert.told and (alert.told != alert.status or alert.changed_at > alert.told_at)
            if is_change:  # a change of status is exempt from the rate limit
                self._post_update(tx, alert)
            elif rested_at - tx.now <= (MAX_BURST_MESSAGES - 1) * REFILL_SECONDS:
                rested_at += REFILL_SECONDS
                if alert.told:
                    self._post_update(tx, alert)
                else:
                    self._post_new(tx, alert, destination)
            elif not alert.told:
                folded.append(alert.id)
                continue
            posted.append(alert.id)
        store.move_to_digest(tx, folded, destination.room.id)
        if posted:
            store.mark_notified(tx, posted)
            store.update_hook_destination(tx, self.hook.name, rested_at=rested_at)

    def _post_new(self, tx: Transaction, alert: Alert, destination: HookDestination) -> None:
        text = "\n\n".join([formatting.format_alert(alert, self.say), *self._queue_investigation(tx, alert)])
        threads.open_thread(
            tx, alert, destination.room, text, threaded=self.has_threads and not destination.room.private
        )

    def _post_update(self, tx: Transaction, alert: Alert) -> None:
        if alert.status == "lapsed":  # the firing that replaced it has its own thread
            return
        key = "resolved" if alert.status == "resolved" else "still" if alert.told == "firing" else "again"
        lines = [self.say("", f"alert.{key}", id=alert.id, title=alert.title)]
        if key != "resolved" and alert.summary:
            lines.append(self.say("", "alert.line", text=alert.summary))
        if alert.changes > tracking.MAX_IMMEDIATE_CHANGES and alert.changed_at > alert.told_at:
            minutes = round(tracking.FLAP_PAUSE_SECONDS / 60)
            lines.append(self.say("", "alert.flapping", count=alert.changes, minutes=minutes))
        outbox.post(
            tx, threads.destination_of(tx, alert), "\n".join([*lines, *self._queue_investigation(tx, alert)])
        )

    def _queue_investigation(self, tx: Transaction, alert: Alert) -> list[str]:
        """Queue an investigation if one is wanted. Return a line for the chat if the limit forbids it."""
        wanted = self.hook.investigate and alert.status == "firing" and not alert.granted_at
        if wanted and not investigation.try_enqueue(tx, self.hook, alert):
            return [self.say("", "alert.unexamined", count=investigation.MAX_RUNS_PER_HOUR)]
        return []

    def _next_digest_at(self, tx: Transaction, last_at: float) -> float | None:
        oldest = store.next_due(tx, self.hook.name, folded=True)
        return oldest and max(oldest + DIGEST_DELAY_SECONDS, last_at + DIGEST_INTERVAL_SECONDS)

    def _post_digest(self, tx: Transaction, destination: HookDestination) -> None:
        found = store.due(tx, self.hook.name, formatting.MAX_ALERTS_PER_FILE, folded=True)
        firing = sum(alert.status == "firing" for alert in found)
        heading = self.say("", "alert.digest", hook=self.hook.name, firing=firing, over=len(found) - firing)
        formatting.post_list(
            tx, self.home, outbox.Destination(destination.room.at(""), "", ""), heading, found, self.say
        )
        store.mark_notified(tx, [alert.id for alert in found])
        store.update_hook_destination(tx, self.hook.name, digest_at=tx.now)
