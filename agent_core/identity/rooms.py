"""Rooms, and the conversation that each address in them points to."""

import uuid
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agent_core.common.roles import Role
from agent_core.db.database import Transaction
from agent_core.db.tables import addresses, conversations, rooms


@dataclass(frozen=True)
class Room:
    id: int
    platform: str
    chat: str
    private: bool
    admits: Role | None = None  # the role that everybody has there
    former_chat: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """By which the settings may know it, the present one first."""
        return tuple(f"{self.platform}:{chat}" for chat in (self.chat, self.former_chat) if chat)

    def at(self, thread: str) -> "Address":
        return Address(self.id, thread, self.platform, self.private)


@dataclass(frozen=True)
class Address:
    room_id: int
    thread: str
    platform: str
    private: bool


@dataclass(frozen=True)
class Conversation:
    id: str
    address: Address
    model: str | None


_UNOPENED = "unopened-"
_ROOMS = select(*rooms.c["id", "platform", "chat", "private", "admits", "former_chat"])
_BY_ID = _ROOMS.where(rooms.c.id == bindparam("room"))
_ROOM = _ROOMS.where(rooms.c.platform == bindparam("platform"), rooms.c.chat == bindparam("chat"))
_CURRENT = (
    select(conversations.c.id, conversations.c.model)
    .join(addresses, addresses.c.conversation_id == conversations.c.id)
    .where(addresses.c.room_id == bindparam("room_id"), addresses.c.thread == bindparam("thread"))
)


def get_or_create(tx: Transaction, platform: str, chat: str, *, private: bool) -> Room:
    """Made at first sight."""
    if row := tx.execute(_ROOM, {"platform": platform, "chat": chat}).first():
        if private and not row.private:  # a hook named it first, and could not tell
            tx.execute(rooms.update().where(rooms.c.id == row.id).values(private=True))
        return Room(row.id, platform, chat, private, row.admits, row.former_chat)
    room_id = tx.insert(rooms, platform=platform, chat=chat, private=private)
    return Room(room_id, platform, chat, private)


def get_address(tx: Transaction, platform: str, chat: str, thread: str, *, private: bool) -> Address:
    return get_or_create(tx, platform, chat, private=private).at(thread)


def private_address(tx: Transaction, platform: str, user_id: str) -> Address:
    """A private chat, addressed by its user."""
    return get_address(tx, platform, user_id, "", private=True)


def get(tx: Transaction, room_id: int) -> Room:
    return Room(*tx.execute(_BY_ID, {"room": room_id}).one())


def set_default_role(tx: Transaction, room_id: int, role: Role | None) -> None:
    tx.execute(rooms.update().where(rooms.c.id == room_id).values(admits=role))


def move(tx: Transaction, platform: str, old_chat: str, new_chat: str) -> bool:
    """Give a room the platform's new id. False if another room has it already."""
    taken = tx.execute(_ROOM, {"platform": platform, "chat": new_chat}).first() is not None
    which = rooms.update().where(
        rooms.c.platform == platform, rooms.c.chat == (new_chat if taken else old_chat)
    )
    tx.execute(which.values(chat=new_chat, former_chat=old_chat))
    return not taken


def placeholder_thread() -> str:
    """Stands for a thread whose root message has yet to be sent."""
    return f"{_UNOPENED}{uuid.uuid4().hex}"


def has_placeholder_thread(address: Address) -> bool:
    return address.thread.startswith(_UNOPENED)


def rename_thread(tx: Transaction, room_id: int, old: str, new: str) -> list[str]:
    """Returns the conversations in it."""
    # Somebody may have answered the root before its id was recorded.
    tx.execute(addresses.delete().where(addresses.c.room_id == room_id, addresses.c.thread == new))
    tx.execute(
        addresses.update().where(addresses.c.room_id == room_id, addresses.c.thread == old).values(thread=new)
    )
    renamed = conversations.update().where(conversations.c.room_id == room_id, conversations.c.thread == old)
    return list(tx.execute(renamed.values(thread=new).returning(conversations.c.id)).scalars())


def find_conversation(tx: Transaction, platform: str, chat: str, thread: str) -> str | None:
    room_id = tx.execute(_ROOM, {"platform": platform, "chat": chat}).scalar()
    return tx.execute(_CURRENT, {"room_id": room_id, "thread": thread}).scalar()


def current_conversation(tx: Transaction, address: Address) -> Conversation:
    key = {"room_id": address.room_id, "thread": address.thread}
    if row := tx.execute(_CURRENT, key).first():
        return Conversation(row.id, address, row.model)
    conversation = _create(tx, address, None)
    tx.add(addresses, {**key, "conversation_id": conversation.id})
    return conversation


def new_conversation(tx: Transaction, address: Address) -> None:
    """The choice of model is kept."""
    conversation = _create(tx, address, current_conversation(tx, address).model)
    here = (addresses.c.room_id == address.room_id) & (addresses.c.thread == address.thread)
    tx.execute(addresses.update().where(here).values(conversation_id=conversation.id))


def side_conversation(tx: Transaction, address: Address) -> Conversation:
    """One that the address does not point to: its runs speak there, but queue behind nothing."""
    return _create(tx, address, None)


def choose_model(tx: Transaction, conversation_id: str, model: str) -> None:
    tx.execute(conversations.update().where(conversations.c.id == conversation_id).values(model=model))


def _create(tx: Transaction, address: Address, model: str | None) -> Conversation:
    conversation = Conversation(uuid.uuid4().hex, address, model)
    row = {"id": conversation.id, "room_id": address.room_id, "thread": address.thread, "model": model}
    tx.add(conversations, {**row, "created_at": tx.now})
    return conversation
