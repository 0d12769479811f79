"""Whose memory a place may use. Every recall, search and listing goes by `visible`."""

from agent_core.identity.rooms import Address

TEAM = "team"


def own_scope(address: Address, person_id: int) -> str:
    """What is said in private is the person's, on any platform. What is said in a group is the room's."""
    return f"person{person_id}" if address.private else f"room{address.room_id}"


def visible_scopes(address: Address, person_id: int) -> tuple[str, str]:
    return own_scope(address, person_id), TEAM
