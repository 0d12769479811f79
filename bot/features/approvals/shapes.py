"""The response types of the approvals routes, from which the OpenAPI document is generated."""

from typing_extensions import TypedDict

from bot.threads.shapes import Person, Time


class Approval(TypedDict):
    id: int
    run_id: int
    tool: str
    server: str
    host: str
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
