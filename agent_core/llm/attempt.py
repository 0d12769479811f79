"""Follows one attempt to get a reply: when the model was last heard, and what a failure has cost."""

import asyncio
from collections.abc import Callable

from agent_core.llm.spec import ModelError, Usage

OnText = Callable[[str, bool], None]

GATEWAY_TIMEOUT_STATUSES = (504, 524)  # the gateway gave up, but the model behind it was working


class Attempt:
    """An API's client reports to this while its request is open."""

    def __init__(self, on_text: OnText) -> None:
        self.on_text = on_text
        self._clock = asyncio.get_running_loop().time
        self.heard_at = self._clock()  # when it began, or when the model last wrote
        self.is_thinking = False  # the provider has opened a block of reasoning, whose text it may hide
        self.unfinished: list[Usage] = []  # what the requests that gave no reply have used

    def on_activity(self) -> None:
        self.heard_at = self._clock()


def may_be_billed(error: BaseException, *, accepted: bool) -> bool:
    """Return whether a provider may bill a request that ended before any output came.

    It does not bill a request that it refused or never got. `accepted` means that its response had begun.
    """
    if not isinstance(error, ModelError):
        return accepted or isinstance(error, asyncio.CancelledError)
    if error.is_timeout or error.status in GATEWAY_TIMEOUT_STATUSES:
        return True
    return accepted and not error.is_from_provider
