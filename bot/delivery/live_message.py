"""A run's live message, as progress and the sender pass it between them."""

from dataclasses import dataclass

from agent_core.db.database import Transaction
from agent_core.runs import runs
from channels.base import Channel
from channels.messages import OutboundMessage, Place


@dataclass(frozen=True)
class LiveMessage:
    """Stored with its chat: once a chat has moved, the same id there is somebody else's message."""

    run_id: int
    chat: str
    id: str
    is_draft: bool = False  # the answer may be written into it
    final_text: str = ""  # what it is left saying where it cannot be deleted

    @classmethod
    def read(cls, run_id: int, chat: str, stored: str | None) -> "LiveMessage | None":
        where, _, message_id = (stored or "").partition(" ")
        return cls(run_id, chat, message_id) if where == chat else None

    def keep(self, tx: Transaction) -> None:
        runs.set_live_message(tx, self.run_id, f"{self.chat} {self.id}")

    def forget(self, tx: Transaction) -> None:
        runs.clear_live_message(tx, self.run_id, f"{self.chat} {self.id}")

    async def clear(self, channel: Channel, place: Place) -> None:
        if channel.capabilities.can_delete:
            await channel.delete(place, self.id)
        else:
            await channel.edit(place, self.id, OutboundMessage(self.final_text))
