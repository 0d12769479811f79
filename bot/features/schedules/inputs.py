"""What the routes of schedules accept."""

from typing import Literal

from bot.api.inputs import Strict


class ScheduleAction(Strict):
    action: Literal["pause", "resume", "run", "confirm"]
