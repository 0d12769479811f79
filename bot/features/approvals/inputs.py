"""The request bodies and query parameters of the approvals routes."""

from typing import Literal

from bot.api.inputs import Strict


class Vote(Strict):
    verdict: Literal["approve", "approve_server", "approve_host", "deny"]
