"""Holds the transaction and the reply address of one incoming message or click."""

from dataclasses import dataclass

from agent_core.db.database import Transaction
from agent_core.outbox import outbox
from agent_core.runs import inbox
from bot.common.texts import Texts


@dataclass(frozen=True)
class InboundContext:
    tx: Transaction
    key: str
    to: outbox.Destination
    texts: Texts

    def say(self, key: str, /, **values: object) -> str:
        """Return a text of the catalogue in the sender's language."""
        return self.texts(self.to.language, key, **values)

    def reply(self, text: str, kind: outbox.OutboxKind = "text") -> None:
        outbox.post(self.tx, self.to, text, kind=kind)

    def mark_seen(self) -> None:
        """Record the item so that a repeat is ignored. A request needs no mark, as it has its own row."""
        inbox.mark_seen(self.tx, self.to.address.platform, self.key)

    def decline(self, key: str, /, **values: object) -> None:
        """Mark the item as seen, and reply with a text of the catalogue."""
        self.mark_seen()
        self.reply(self.say(key, **values))
