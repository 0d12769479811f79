"""The response types of the skills routes, from which the OpenAPI document is generated."""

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
