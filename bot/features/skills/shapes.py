"""What the routes of skills return. The OpenAPI document is made from these."""

from typing import Literal

from typing_extensions import TypedDict

from bot.threads.shapes import Done


class Skill(TypedDict):
    name: str
    description: str
    license: str | None
    category: Literal["public", "custom"]
    enabled: bool
    lacks: str


class Skills(TypedDict):
    skills: list[Skill]


class Installed(Done):
    skill_name: str
