"""What the routes of approvals accept."""

from typing import Literal

from bot.api.inputs import Strict


class Vote(Strict):
    verdict: Literal["approve", "approve_server", "deny"]
