"""Bolt sorts each envelope by kind. Its listeners only translate: the channel stores, then acknowledges."""

import logging
import re

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltContext, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult

from channels.errors import ChannelError
from channels.messages import Inbound
from channels.slack.api import Json
from channels.slack.inbound import PARSE_ERRORS, SlackEventParser

log = logging.getLogger(__name__)

_ANY = re.compile("")


class SlackRouter:
    def __init__(self, reader: SlackEventParser) -> None:
        async def authorize() -> AuthorizeResult:  # with no token, since Bolt is to make no call of its own
            return AuthorizeResult(enterprise_id=None, team_id=None, bot_user_id=reader.me)

        self._reader = reader
        quiet = log.getChild("bolt")
        quiet.setLevel(logging.ERROR)  # it warns of each event that has no listener
        self._app = AsyncApp(name="chital", logger=quiet, authorize=authorize, process_before_response=True)
        self._app.event(re.compile("^(message|app_mention)$"))(self._on_message)
        self._app.command(_ANY)(self._on_command)
        self._app.block_action(_ANY)(self._on_click)

    async def route(self, envelope: Json) -> list[Inbound] | None:
        """None if it must stay unacknowledged, so that Slack tells the user that it failed."""
        try:
            request = AsyncBoltRequest(mode="socket_mode", body=envelope["payload"], context={"items": []})
        except PARSE_ERRORS as error:
            log.warning("Skipped an event from Slack that could not be read (%s)", type(error).__name__)
            return []
        await self._app.async_dispatch(request)  # which logs whatever a listener raises
        items: list[Inbound] | None = request.context["items"]
        return items

    async def _on_message(self, event: Json, context: AsyncBoltContext) -> None:
        if message := await self._reader.message(event):
            context["items"] = [message]

    async def _on_command(self, command: Json, context: AsyncBoltContext, ack: AsyncAck) -> None:
        try:
            context["items"] = [await self._reader.slash_command(command)]
        except (ChannelError, TimeoutError) as error:
            log.warning("Cannot take a slash command: %s", str(error) or "Slack did not answer in time")
            context["items"] = None
        await ack()

    async def _on_click(self, body: Json, context: AsyncBoltContext, ack: AsyncAck) -> None:
        context["items"] = [await self._reader.click(body)]
        await ack()
