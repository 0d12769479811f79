"""The request bodies and query parameters of the memory routes."""

from bot.api.inputs import Lenient, Line, Page


class FactPage(Page):
    query: Line = ""


class Wording(Lenient):
    content: str


class NewFact(Wording):
    team: bool = False
