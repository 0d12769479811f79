"""Decides whose memory a chat may use. Every recall, search and listing goes through `visible_scopes`."""

from agent_core.identity.rooms import Address

TEAM = "team"


def own_scope(address: Address, person_id: int) -> str:
    """Return the person's scope in a private chat on any platform, and the room's scope in a group."""
    return f"person{person_id}" if address.private else f"room{address.room_id}"


def visible_scopes(address: Address, person_id: int) -> tuple[str, str]:
    return own_scope(address, person_id), TEAM
