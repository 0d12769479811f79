"""What the routes of memory accept."""

from bot.api.inputs import Lenient, Line, Page


class FactPage(Page):
    query: Line = ""


class Wording(Lenient):
    content: str


class NewFact(Wording):
    team: bool = False
