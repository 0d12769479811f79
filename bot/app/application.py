"""Puts the parts together, starts them, and stops them in order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agent_core.common.file_locks import Owner
from agent_core.common.redaction import Secrets
from agent_core.common.signals import Missed, RunEvent, Settled
from agent_core.db.database import Database, is_postgresql
from agent_core.features.skills.library import Library, absent_tools
from agent_core.llm import model_facts
from agent_core.outbox import outbox
from agent_core.runs import runs
from bot.app import agent_runtime, bootstrap, pruning
from bot.cluster import Membership
from bot.common.texts import Texts
from bot.delivery.limited_channel import Route
from bot.delivery.progress import Progress
from bot.delivery.sender import Sender
from bot.features.alerts import notifier_task
from bot.features.schedules import scheduler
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
    db: Database
    owner: Owner
    channels: Mapping[str, Channel]
    pairing_code: str | None  # set while nobody is admitted
    desk: Desk | None = field(repr=False)  # for calls of bot.service
    gateway: "Presence | None"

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
        sandbox_name = (
            sandbox.name if sandbox else "" if works or settings.sandbox == "none" else settings.sandbox
        )

        say, secrets, access = Texts(settings.language), Secrets(settings.secrets), Access(settings)
        keeper = ThreadChannel(platform, db, home) if platform else None
        by_name = {channel.name: channel for channel in (*channels, keeper) if channel}
        routes = {name: Route(channel, in_charge) for name, channel in by_name.items()}
        progress = Progress(db, routes, say, secrets)
        sender = Sender(db, home, routes, progress, say, secrets)
        fetcher = Fetcher(db, home, by_name, settings.transcriber, say, secrets)
        overview = commands.Overview(
            home,
            owner,
            tuple(model.name for model in settings.models),
            sandbox_name,
            sandbox_problem,
            settings.timezone,
            Library(home, absent_tools(settings.work, shell=bool(sandbox_name))),
            access,
            settings.work,
            works,
        )
        intake = Intake(db, access, fetcher, overview, say, secrets)
        drafts = Drafts(settings.secrets)
        desk = None
        if keeper:
            desk = Desk(db, settings, keeper, intake, fetcher.start, overview, drafts, say, secrets)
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
                    Link(channel, intake, commands.menu(say), db, owner.name, secrets).serve()
                    for channel in channels
                ),
                fetcher.serve(),
                scheduler.serve(db, list(by_name), access, say, settings.timezone),
                notifier_task.serve(db, settings, by_name, say),
                pruning.serve(db, home, settings.keep_days),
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
                        inward_tasks.append(
                            tasks.create_task(agent_runtime.serve(settings, db, owner, sandbox, place))
                        )
                    yield App(db, owner, by_name, access.code if unclaimed else None, desk, gateway)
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

        return Presence(desk)

    return await asyncio.to_thread(load)
