"""Tells a hook's chat what is due. What is beyond its allowance of messages is folded into a digest."""

from dataclasses import dataclass

from agent_core.common.data_folder import DataFolder
from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.features.alerts import formatting, investigation, store, threads, tracking
from agent_core.features.alerts.settings import Hook
from agent_core.features.alerts.store import Alert, HookDestination
from agent_core.outbox import outbox

MAX_BURST_MESSAGES = 10  # new threads and reminders
REFILL_SECONDS = 60.0  # seconds for one more
DIGEST_DELAY_SECONDS = 10.0  # before a digest
DIGEST_INTERVAL_SECONDS = 60.0
BATCH_SIZE = 500


@dataclass(frozen=True)
class NextNotification:
    due_at: float | None
    awaits_delivery: bool  # there is more to do once a first message, or an answer, has gone


@dataclass(frozen=True)
class AlertNotifier:
    hook: Hook
    private: bool  # as far as the form of the chat's id tells
    has_threads: bool
    home: DataFolder
    say: Translator

    def notify_due(self, tx: Transaction) -> NextNotification:
        name = self.hook.name
        threads.save_message_ids(tx, name)
        outlet = store.hook_destination(tx, name, self.hook.platform, self.hook.chat, private=self.private)
        self._tell_due(tx, outlet)
        if (digest_at := self._next_digest(tx, outlet.digest_at)) and digest_at <= tx.now:
            self._digest(tx, outlet)
            digest_at = self._next_digest(tx, tx.now)
        in_line = investigation.process_queue(tx, self.hook, self.say)
        due_at = min(filter(None, (store.next_due(tx, name, folded=False), digest_at)), default=None)
        return NextNotification(due_at, in_line or bool(store.unsent(tx, name)))

    def _tell_due(self, tx: Transaction, outlet: HookDestination) -> None:
        rested_at, told, folded = max(outlet.rested_at, tx.now), [], []
        for alert in store.due(tx, self.hook.name, BATCH_SIZE, folded=False):
            is_change = alert.told and (alert.told != alert.status or alert.changed_at > alert.told_at)
            if is_change:  # an open thread always hears how it ends
                self._update(tx, alert)
            elif rested_at - tx.now <= (MAX_BURST_MESSAGES - 1) * REFILL_SECONDS:
                rested_at += REFILL_SECONDS
                if alert.told:
                    self._update(tx, alert)
                else:
                    self._open(tx, alert, outlet)
            elif not alert.told:
                folded.append(alert.id)
                continue
            told.append(alert.id)
        store.move_to_digest(tx, folded, outlet.room.id)
        if told:
            store.mark_notified(tx, told)
            store.update_hook_destination(tx, self.hook.name, rested_at=rested_at)

    def _open(self, tx: Transaction, alert: Alert, outlet: HookDestination) -> None:
        text = "\n\n".join([formatting.format_alert(alert, self.say), *self._investigate(tx, alert)])
        threads.open_thread(
            tx, alert, outlet.room, text, threaded=self.has_threads and not outlet.room.private
        )

    def _update(self, tx: Transaction, alert: Alert) -> None:
        if alert.status == "lapsed":  # its successor has a thread of its own
            return
        key = "resolved" if alert.status == "resolved" else "still" if alert.told == "firing" else "again"
        lines = [self.say("", f"alert.{key}", id=alert.id, title=alert.title)]
        if key != "resolved" and alert.summary:
            lines.append(self.say("", "alert.line", text=alert.summary))
        if alert.changes > tracking.MAX_IMMEDIATE_CHANGES and alert.changed_at > alert.told_at:
            minutes = round(tracking.FLAP_PAUSE_SECONDS / 60)
            lines.append(self.say("", "alert.flapping", count=alert.changes, minutes=minutes))
        outbox.post(tx, threads.destination_of(tx, alert), "\n".join([*lines, *self._investigate(tx, alert)]))

    def _investigate(self, tx: Transaction, alert: Alert) -> list[str]:
        """Returns a line for the chat, if it has to go without."""
        wanted = self.hook.investigate and alert.status == "firing" and not alert.granted_at
        if wanted and not investigation.try_enqueue(tx, self.hook, alert):
            return [self.say("", "alert.unexamined", count=investigation.MAX_RUNS_PER_HOUR)]
        return []

    def _next_digest(self, tx: Transaction, last_at: float) -> float | None:
        oldest = store.next_due(tx, self.hook.name, folded=True)
        return oldest and max(oldest + DIGEST_DELAY_SECONDS, last_at + DIGEST_INTERVAL_SECONDS)

    def _digest(self, tx: Transaction, outlet: HookDestination) -> None:
        found = store.due(tx, self.hook.name, formatting.MAX_ALERTS_PER_FILE, folded=True)
        firing = sum(alert.status == "firing" for alert in found)
        heading = self.say("", "alert.digest", hook=self.hook.name, firing=firing, over=len(found) - firing)
        formatting.post_list(
            tx, self.home, outbox.Destination(outlet.room.at(""), "", ""), heading, found, self.say
        )
        store.mark_notified(tx, [alert.id for alert in found])
        store.update_hook_destination(tx, self.hook.name, digest_at=tx.now)
