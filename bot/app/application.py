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
from bot.cluster import ClusterMembership
from bot.common.services import AppServices
from bot.delivery.limited_channel import RateLimitedChannel
from bot.delivery.progress import ProgressReporter
from bot.delivery.sender import OutboxSender
from bot.inbound import commands
from bot.inbound.access import Access
from bot.inbound.attachments import AttachmentFetcher
from bot.inbound.channel_supervisor import ChannelSupervisor
from bot.inbound.intake import Intake
from bot.settings import Settings, SettingsError
from bot.threads.channel import WEB, ThreadChannel
from bot.threads.drafts import Drafts
from bot.threads.service import ThreadService
from channels.base import Channel

if TYPE_CHECKING:
    from bot.gateway.listener import GatewayListener

log = logging.getLogger(__name__)

SEND_GRACE_SECONDS = 2.5  # seconds for sends that are under way at shutdown


@dataclass(frozen=True)
class App:
    services: AppServices = field(repr=False)
    pairing_code: str | None  # set while nobody is admitted
    service: ThreadService | None = field(repr=False)  # for calls of bot.service
    gateway: "GatewayListener | None"

    @property
    def db(self) -> Database:
        return self.services.db

    async def busy(self, platform: str) -> bool:
        """Whether anything asked on a platform has yet to be answered there."""
        return await self.db.run(
            lambda tx: bool(runs.unfinished_on(tx, [platform]) or outbox.pending_rooms(tx, [platform]))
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
    runs_agents: bool = True,
    is_leader: Callable[[], bool] | None = None,
) -> AsyncIterator[App]:
    """The bot runs for as long as the block does. Raises SettingsError if it cannot start.

    It keeps `threads` for the gateway, which it then serves; or for an embedded client; or for nobody.
    Unless it `works`, it leaves runs to workers. `in_charge` tells a leader whether it still is one.
    """
    if runs_agents:
        model_facts.start_look_up(settings.models)
    async with contextlib.AsyncExitStack() as stack:
        for channel in channels:
            stack.push_async_callback(channel.close)
        home, settings = bootstrap.open_data_folder(settings), bootstrap.with_token(settings)
        remote = [channel.name for channel in channels if not channel.capabilities.local]
        bootstrap.lock_platforms(
            stack, home, [*remote, WEB] if is_leader else remote, elected=bool(is_leader)
        )
        platform = (
            WEB if is_leader else bootstrap.lock_thread_platform(stack, home, threads, required=not channels)
        )
        owner, db = bootstrap.register_owner(stack, settings), await bootstrap.open_database(stack, settings)
        sandbox, sandbox_problem = await bootstrap.try_sandbox(stack, settings) if runs_agents else (None, "")

        keeper = ThreadChannel(platform, db, home) if platform else None
        by_name = {channel.name: channel for channel in (*channels, keeper) if channel}
        services = bootstrap.make_services(
            settings, db, owner, by_name, sandbox, sandbox_problem, runs_agents=runs_agents
        )
        say, secrets, access = services.say, services.secrets, services.parts[Access]
        routes = {name: RateLimitedChannel(channel, is_leader) for name, channel in by_name.items()}
        progress = ProgressReporter(db, routes, say, secrets)
        sender = OutboxSender(db, home, routes, progress, say, secrets)
        fetcher = AttachmentFetcher(services)
        intake = Intake(services, access, fetcher)
        drafts = Drafts(settings.secrets)
        service = None
        if keeper:
            service = ThreadService(services, keeper, intake, fetcher.start, drafts)
            stack.enter_context(db.signals.listening(RunEvent, drafts.notice))
        await fetcher.recover()
        unclaimed = bool(remote) and await db.run(access.unclaimed)
        place = ClusterMembership(local=list(by_name))
        if is_postgresql(settings.database_url):
            from bot.cluster.join import join

            place = await join(stack, settings, db, owner, by_name, [*remote, WEB], runs_agents=runs_agents)

        async with asyncio.TaskGroup() as tasks:
            outward = [tasks.create_task(part.serve()) for part in (progress, sender)]
            inward: list[Coroutine[Any, Any, None]] = [
                *(
                    ChannelSupervisor(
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
                *(duty() for duty in place.background_tasks),
            ]
            inward_tasks = [tasks.create_task(part) for part in inward]
            try:
                gateway = await _load_gateway(service) if service and platform == WEB else None
                if gateway:
                    inward_tasks.append(tasks.create_task(gateway.serve(required=not channels)))
                    await gateway.tried.wait()
                if not (problem := gateway.problem if gateway and not channels else ""):
                    if runs_agents:
                        inward_tasks.append(tasks.create_task(agent_runtime.serve(services, place)))
                    yield App(services, access.code if unclaimed else None, service, gateway)
            finally:
                for task in inward_tasks:
                    task.cancel()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(sender.quiesce(), SEND_GRACE_SECONDS)
                for task in outward:
                    task.cancel()
        if problem:  # out here, where no task group wraps it
            raise SettingsError(problem)


async def _load_gateway(service: ThreadService) -> "GatewayListener":
    """While the channels connect, and before the agent stack, with which it shares imports."""

    def load() -> "GatewayListener":
        from bot.gateway.listener import GatewayListener

        return GatewayListener(service, all_routes())

    return await asyncio.to_thread(load)
