"""Puts the parts together, starts them, and stops them in order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agent_core.common.signals import Missed, RunEvent, Settled
from agent_core.db.database import Database, is_postgresql
from agent_core.llm import model_facts
from agent_core.outbox import outbox
from agent_core.runs import runs
from bot.app import agent_runtime, bootstrap, pruning
from bot.app.features import FEATURES, all_routes
from bot.cluster import Membership
from bot.common.services import AppServices
from bot.delivery.limited_channel import Route
from bot.delivery.progress import Progress
from bot.delivery.sender import Sender
from bot.inbound import commands
from bot.inbound.access import Access
from bot.inbound.attachments import Fetcher
from bot.inbound.channel_supervisor import Link
from bot.inbound.intake import Intake
from bot.settings import Settings, SettingsError
from bot.threads.channel import WEB, ThreadChannel
from bot.threads.drafts import Drafts
from bot.threads.service import Desk
from channels.base import Channel

if TYPE_CHECKING:
    from bot.gateway.listener import Presence

log = logging.getLogger(__name__)

SEND_GRACE = 2.5  # seconds for sends that are under way at shutdown


@dataclass(frozen=True)
class App:
    services: AppServices = field(repr=False)
    pairing_code: str | None  # set while nobody is admitted
    desk: Desk | None = field(repr=False)  # for calls of bot.service
    gateway: "Presence | None"

    @property
    def db(self) -> Database:
        return self.services.db

    async def busy(self, platform: str) -> bool:
        """Whether anything asked on a platform has yet to be answered there."""
        return await self.db.run(
            lambda tx: bool(runs.unfinished_on(tx, [platform]) or outbox.backlog(tx, [platform]))
        )

    async def idle(self, platform: str) -> None:
        with self.db.signals.watching(Settled, Missed) as settled:
            while await self.busy(platform):
                await settled.wait()
                settled.clear()


@contextlib.asynccontextmanager
async def running(
    settings: Settings,
    channels: Sequence[Channel],
    *,
    threads: Literal["web", "client"] | None = "web",
    works: bool = True,
    in_charge: Callable[[], bool] | None = None,
) -> AsyncIterator[App]:
    """The bot runs for as long as the block does. Raises SettingsError if it cannot start.

    It keeps `threads` for the gateway, which it then serves; or for an embedded client; or for nobody.
    Unless it `works`, it leaves runs to workers. `in_charge` tells a leader whether it still is one.
    """
    if works:
        model_facts.start_look_up(settings.models)
    async with contextlib.AsyncExitStack() as stack:
        for channel in channels:
            stack.push_async_callback(channel.close)
        home, settings = bootstrap.open_home(settings), bootstrap.with_token(settings)
        remote = [channel.name for channel in channels if not channel.abilities.local]
        bootstrap.occupy(stack, home, [*remote, WEB] if in_charge else remote, elected=bool(in_charge))
        platform = WEB if in_charge else bootstrap.occupy_threads(stack, home, threads, vital=not channels)
        owner, db = bootstrap.own(stack, settings), await bootstrap.open_database(stack, settings)
        sandbox, sandbox_problem = await bootstrap.try_sandbox(stack, settings) if works else (None, "")

        keeper = ThreadChannel(platform, db, home) if platform else None
        by_name = {channel.name: channel for channel in (*channels, keeper) if channel}
        services = bootstrap.make_services(
            settings, db, owner, by_name, sandbox, sandbox_problem, works=works
        )
        say, secrets, access = services.say, services.secrets, services.parts[Access]
        routes = {name: Route(channel, in_charge) for name, channel in by_name.items()}
        progress = Progress(db, routes, say, secrets)
        sender = Sender(db, home, routes, progress, say, secrets)
        fetcher = Fetcher(services)
        intake = Intake(services, access, fetcher)
        drafts = Drafts(settings.secrets)
        desk = None
        if keeper:
            desk = Desk(services, keeper, intake, fetcher.start, drafts)
            stack.enter_context(db.signals.listening(RunEvent, drafts.notice))
        await fetcher.recover()
        unclaimed = bool(remote) and await db.run(access.unclaimed)
        place = Membership(local=list(by_name))
        if is_postgresql(settings.database_url):
            from bot.cluster.join import join

            place = await join(stack, settings, db, owner, by_name, [*remote, WEB], works=works)

        async with asyncio.TaskGroup() as tasks:
            outward = [tasks.create_task(part.serve()) for part in (progress, sender)]
            inward: list[Coroutine[Any, Any, None]] = [
                *(
                    Link(
                        channel,
                        intake,
                        commands.menu(services.commands.values(), say),
                        db,
                        owner.name,
                        secrets,
                    ).serve()
                    for channel in channels
                ),
                fetcher.serve(),
                *(task(services) for feature in FEATURES for task in feature.tasks),
                pruning.serve(services),
                *(duty() for duty in place.duties),
            ]
            inward_tasks = [tasks.create_task(part) for part in inward]
            try:
                gateway = await _load_gateway(desk) if desk and platform == WEB else None
                if gateway:
                    inward_tasks.append(tasks.create_task(gateway.serve(vital=not channels)))
                    await gateway.tried.wait()
                if not (problem := gateway.problem if gateway and not channels else ""):
                    if works:
                        inward_tasks.append(tasks.create_task(agent_runtime.serve(services, place)))
                    yield App(services, access.code if unclaimed else None, desk, gateway)
            finally:
                for task in inward_tasks:
                    task.cancel()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(sender.quiesce(), SEND_GRACE)
                for task in outward:
                    task.cancel()
        if problem:  # out here, where no task group wraps it
            raise SettingsError(problem)


async def _load_gateway(desk: Desk) -> "Presence":
    """While the channels connect, and before the agent stack, with which it shares imports."""

    def load() -> "Presence":
        from bot.gateway.listener import Presence

        return Presence(desk, all_routes())

    return await asyncio.to_thread(load)
