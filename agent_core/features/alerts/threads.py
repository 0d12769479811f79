"""An alert's thread: the platform's own where it has them, and otherwise replies to the first message."""

from agent_core.db.database import Transaction
from agent_core.features.alerts import store
from agent_core.features.alerts.store import Alert
from agent_core.identity import rooms
from agent_core.outbox import outbox
from agent_core.outbox.outbox import Destination


def open_thread(tx: Transaction, alert: Alert, room: rooms.Room, text: str, *, threaded: bool) -> None:
    key = rooms.placeholder_thread()
    outbox.post(tx, Destination(room.at(""), "", ""), text, kind="root" if threaded else "text", key=key)
    store.update(tx, alert.id, room_id=room.id, threaded=threaded, unsent=key)


def destination_of(tx: Transaction, alert: Alert) -> Destination:
    assert alert.room_id
    room = rooms.get(tx, alert.room_id)
    if alert.threaded:
        return Destination(room.at(alert.unsent or alert.message_id), "", "")
    if alert.unsent:
        return Destination(room.at(""), outbox.reply_to(alert.unsent), "")
    # In a chat that has moved, the id is another message's.
    return Destination(room.at(""), alert.message_id if alert.chat == room.chat else "", "")


def save_message_ids(tx: Transaction, hook: str) -> None:
    """Keep the id of each first message that has gone, since its outbox row will be pruned."""
    for alert in store.unsent(tx, hook):
        first = outbox.find(tx, alert.unsent or "")
        if first is None or first.state == "failed":  # the next report of it opens a thread anew
            store.update(tx, alert.id, unsent=None, told="", waiting=False, granted_at=None)
        elif first.state == "sent":
            store.update(tx, alert.id, unsent=None, message_id=first.message_id, chat=first.chat)
            if alert.room_id and alert.room_id != first.destination.address.room_id:
                store.move_to_room(tx, alert.room_id, first.destination.address.room_id)
