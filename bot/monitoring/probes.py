"""Answers liveness and readiness probes. They need no token, so they reveal only yes or no."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from agent_core.db.database import Database, StoreError
from agent_core.settings.values import is_loopback
from bot.settings.gateway import GatewaySettings

log = logging.getLogger(__name__)

DATABASE_TIMEOUT_SECONDS = 3.0


async def readiness(db: Database | None) -> web.Response:
    """Report whether a message could be stored now. A platform that is down shows only in the metrics."""
    with contextlib.suppress(StoreError, TimeoutError):
        if db:
            await asyncio.wait_for(db.run(lambda tx: None), DATABASE_TIMEOUT_SECONDS)
            return web.json_response({"status": "ready"})
    problem = "The database does not answer." if db else "This process is starting, or standing by."
    return web.json_response({"error": "unavailable", "message": problem}, status=503)


@contextlib.asynccontextmanager
async def probes(options: GatewaySettings, ready: Callable[[], Database | None]) -> AsyncIterator[None]:
    """Serve the probes in a process that has no gateway. `ready` returns its database once it is ready."""
    if options.port and is_loopback(options.host):  # a leader on this machine needs the same port
        yield
        return

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "healthy"})

    async def is_ready(_: web.Request) -> web.Response:
        return await readiness(ready())

    app = web.Application()
    app.add_routes([web.get("/health", health), web.get("/health/ready", is_ready)])
    silent = logging.Logger("", logging.CRITICAL)  # or anybody could fill the log with malformed requests
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, logger=silent)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, options.host, options.port).start()
            log.info("Health checks are on port %d", runner.addresses[0][1])
        except OSError as error:  # for example, with several processes on one machine
            log.warning("No health checks, as port %d cannot be opened: %s", options.port, error.strerror)
        yield
    finally:
        await runner.cleanup()
