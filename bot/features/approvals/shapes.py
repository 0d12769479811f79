"""What the routes of approvals return. The OpenAPI document is made from these."""

from typing_extensions import TypedDict

from bot.threads.shapes import Person, Time


class Approval(TypedDict):
    id: int
    run_id: int
    tool: str
    server: str
    shown: str
    asker: Person
    chat: str
    needed: int
    approvers: list[Person]
    may_approve: bool
    created_at: Time
    expires_at: Time


class Approvals(TypedDict):
    approvals: list[Approval]
