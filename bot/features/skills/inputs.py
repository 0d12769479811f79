"""What the routes of skills accept."""

from bot.api.inputs import Strict


class SkillFilter(Strict):
    enabled_only: bool = False


class Installing(Strict):
    replace: bool = False


class SkillSwitch(Strict):
    enabled: bool
