"""Keeps an alert's messages together: in a thread, or as replies on a platform without threads."""

from agent_core.db.database import Transaction
from agent_core.features.alerts import store
from agent_core.features.alerts.store import Alert
from agent_core.identity import rooms
from agent_core.outbox import outbox
from agent_core.outbox.outbox import Destination


def open_thread(tx: Transaction, alert: Alert, room: rooms.Room, text: str, *, threaded: bool) -> None:
    """Post the alert's first message."""
    key = rooms.placeholder_thread()
    outbox.post(tx, Destination(room.at(""), "", ""), text, kind="root" if threaded else "text", key=key)
    store.update(tx, alert.id, room_id=room.id, threaded=threaded, unsent=key)


def destination_of(tx: Transaction, alert: Alert) -> Destination:
    """Return where the alert's later messages go."""
    assert alert.room_id
    room = rooms.get(tx, alert.room_id)
    if alert.threaded:
        return Destination(room.at(alert.unsent or alert.message_id), "", "")
    if alert.unsent:
        return Destination(room.at(""), outbox.reply_to(alert.unsent), "")
    # After a chat has moved, the stored id would point to a different message.
    return Destination(room.at(""), alert.message_id if alert.chat == room.chat else "", "")


def save_message_ids(tx: Transaction, hook: str) -> None:
    """Store the id of each first message that has been sent, since its outbox row will be pruned."""
    for alert in store.unsent(tx, hook):
        first = outbox.find(tx, alert.unsent or "")
        if first is None or first.state == "failed":  # the next report of it opens a new thread
            store.update(tx, alert.id, unsent=None, told="", waiting=False, granted_at=None)
        elif first.state == "sent":
            store.update(tx, alert.id, unsent=None, message_id=first.message_id, chat=first.chat)
            if alert.room_id and alert.room_id != first.destination.address.room_id:
                store.move_to_room(tx, alert.room_id, first.destination.address.room_id)
