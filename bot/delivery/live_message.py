"""Identifies a run's live message, which shows its progress and is edited in place."""

from dataclasses import dataclass

from agent_core.db.database import Transaction
from agent_core.runs import runs
from channels.base import Channel
from channels.messages import OutboundMessage, Place


@dataclass(frozen=True)
class LiveMessage:
    """Holds a message's id with its chat, because after a chat moves, the id belongs to another message."""

    run_id: int
    chat: str
    id: str
    is_draft: bool = False  # the answer may be written into it
    final_text: str = ""  # the text that remains where it cannot be deleted

    @classmethod
    def read(cls, run_id: int, chat: str, stored: str | None) -> "LiveMessage | None":
        """Parse a stored live message. Returns None if there is none in this chat."""
        stored_chat, _, message_id = (stored or "").partition(" ")
        return cls(run_id, chat, message_id) if stored_chat == chat else None

    def save(self, tx: Transaction) -> None:
        runs.set_live_message(tx, self.run_id, f"{self.chat} {self.id}")

    def forget(self, tx: Transaction) -> None:
        runs.clear_live_message(tx, self.run_id, f"{self.chat} {self.id}")

    async def clear(self, channel: Channel, place: Place) -> None:
        """Delete the message, or replace its text if the platform cannot delete."""
        if channel.capabilities.can_delete:
            await channel.delete(place, self.id)
        else:
            await channel.edit(place, self.id, OutboundMessage(self.final_text))
