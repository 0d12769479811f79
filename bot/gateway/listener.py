"""Opens the gateway's port, and retries while it cannot. The chat channels keep working meanwhile."""

import asyncio
import errno
import logging
import os
from collections.abc import Sequence
from urllib.parse import quote

from agent_core.db import channel_health
from bot.api.routing import Route
from bot.gateway.server import Gateway
from bot.threads.service import ThreadService

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0


class GatewayListener:
    def __init__(self, service: ThreadService, routes: Sequence[Route]) -> None:
        self._service, self._routes = service, routes
        self.url: str | None = None  # while it listens
        self.problem = ""
        self.first_attempt_done = asyncio.Event()

    @property
    def sign_in_link(self) -> str | None:
        """Return the console's URL with the token after #, which no log or Referer header receives."""
        return self.url and f"{self.url}/#token={quote(self._service.settings.gateway.token, safe='')}"

    async def serve(self, *, required: bool) -> None:
        """Listen until cancelled. If `required`, return at the first failure, for the caller to report."""
        options = self._service.settings.gateway
        while True:
            try:
                async with Gateway(self._service, self._routes).listening(options.host, options.port) as port:
                    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
                    self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
                    log.info("The gateway is at %s", self.url)
                    await self._report("")
                    await asyncio.Future()
            except OSError as error:
                if (problem := _explain(error, options.host, options.port)) != self.problem:
                    await self._report(problem)
                    if required:
                        return
                    log.error("%s The chat channels go on, and it will be tried again.", problem)
            await asyncio.sleep(RETRY_SECONDS)

    async def _report(self, problem: str) -> None:
        service, self.problem = self._service, problem
        await service.db.run_with_retry(
            channel_health.report, service.channel.name, service.services.owner.name, problem
        )
        self.first_attempt_done.set()


def _explain(error: OSError, host: str, port: int) -> str:
    if error.errno == errno.EADDRINUSE:
        cause = "another program has that port. Stop it, or set CHITAL_PORT to a free one"
    else:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        cause = f"{reason}. Check CHITAL_HOST and CHITAL_PORT"
    return f"The gateway cannot listen on {host}:{port}: {cause}."
