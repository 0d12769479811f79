"""The response types of the team routes, from which the OpenAPI document is generated."""

from typing_extensions import TypedDict

from bot.threads.shapes import Person, Time


class Me(Person):
    account: str
    role: str
    language: str
    token_id: int | None


class Token(TypedDict):
    id: int
    name: str
    role: str
    issuer: Person
    created_at: Time


class Tokens(TypedDict):
    tokens: list[Token]


class NewToken(Token):
    token: str


class Claim(TypedDict):
    token: str
    command: str
