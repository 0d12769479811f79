"""The response types of the schedules routes, from which the OpenAPI document is generated."""

from typing_extensions import TypedDict

from bot.threads.shapes import Time


class Schedule(TypedDict):
    id: int
    prompt: str
    cron: str
    timezone: str
    state: str
    next_at: Time | None
    chat: str
    thread_id: str | None


class Schedules(TypedDict):
    schedules: list[Schedule]
