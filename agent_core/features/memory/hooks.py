"""Deletes a person's memory when an admin erases their data."""

from collections.abc import Collection

from agent_core.db.database import Transaction
from agent_core.features.memory import forgetting
from agent_core.tools.interfaces import Hooks


class MemoryHooks(Hooks):
    def erase_person(self, tx: Transaction, person_id: int, room_ids: Collection[int]) -> None:
        forgetting.forget_person(tx, self.services, person_id)
