"""Puts the parts together, starts them, and stops them in order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agent_core.agent.services import Services
from agent_core.home import Home
from agent_core.locks import Owner, try_lock
from agent_core.redaction import Secrets
from agent_core.runs.runner import Runner
from agent_core.sandbox import Sandbox, SandboxUnavailable, open_sandbox
from agent_core.signals import Settled
from agent_core.skills.library import Library, absent_tools
from agent_core.store import migrate, outbox, runs
from agent_core.store.database import Database, StoreError
from bot import commands, pruning, scheduler
from bot.access import Access
from bot.attachments import Fetcher
from bot.delivery.progress import Progress
from bot.delivery.route import Route
from bot.delivery.sender import Sender
from bot.intake import Intake
from bot.link import Link
from bot.settings import Settings, SettingsError
from bot.texts import Texts
from channels.base import Channel

if TYPE_CHECKING:
    from agent_core.agent.graph import Agent

log = logging.getLogger(__name__)

SEND_GRACE = 2.5  # seconds for sends that are under way at shutdown


@dataclass(frozen=True)
class App:
    db: Database
    channels: Mapping[str, Channel]
    pairing_code: str | None  # set while nobody is admitted

    async def busy(self, platform: str) -> bool:
        """Whether anything asked on a platform has yet to be answered there."""
        return await self.db.run(
            lambda tx: bool(runs.unfinished_on(tx, [platform]) or outbox.backlog(tx, [platform]))
        )

    async def idle(self, platform: str) -> None:
        with self.db.signals.watching(Settled) as settled:
            while await self.busy(platform):
                await settled.wait()
                settled.clear()


@contextlib.asynccontextmanager
async def running(settings: Settings, channels: Sequence[Channel]) -> AsyncIterator[App]:
    """The bot runs for as long as the block does. Raises SettingsError if it cannot start."""
    async with contextlib.AsyncExitStack() as stack:
        for channel in channels:
            stack.push_async_callback(channel.close)
        home = open_home(settings)
        owner = _occupy(stack, home, channels)
        db = await _open_database(stack, settings)
        sandbox, sandbox_problem = await _open_sandbox(settings)

        say, secrets, access = Texts(settings.language), Secrets(settings.secrets), Access(settings)
        by_name = {channel.name: channel for channel in channels}
        routes = {channel.name: Route(channel) for channel in channels}
        progress = Progress(db, routes, say, secrets)
        sender = Sender(db, home, routes, progress, say, secrets)
        fetcher = Fetcher(db, home, by_name, settings.transcriber, say, secrets)
        models = tuple(model.name for model in settings.models)
        skills = Library(home, absent_tools(settings.work, shell=bool(sandbox)))
        overview = commands.Overview(
            home,
            owner,
            models,
            sandbox.name if sandbox else "",
            sandbox_problem,
            settings.timezone,
            skills,
            access,
            settings.work,
        )
        intake = Intake(db, access, fetcher, overview, say, secrets)
        slots = asyncio.Semaphore(settings.max_commands)
        services = Services(db, home, secrets, say, settings.timezone, settings.work, sandbox, slots, access)
        await fetcher.recover()
        unclaimed = any(not channel.abilities.local for channel in channels) and await db.run(
            access.unclaimed
        )

        async with asyncio.TaskGroup() as tasks:
            outward = [tasks.create_task(part.serve()) for part in (progress, sender)]
            inward: list[Coroutine[Any, Any, None]] = [
                *(
                    Link(channel, intake, commands.menu(say), db, owner.name, secrets).serve()
                    for channel in channels
                ),
                fetcher.serve(),
                _work(settings, services, owner, list(by_name)),
                scheduler.serve(db, list(by_name), access, say, settings.timezone),
                pruning.serve(db, home, settings.keep_days),
            ]
            inward_tasks = [tasks.create_task(part) for part in inward]
            try:
                yield App(db, by_name, access.code if unclaimed else None)
            finally:
                for task in inward_tasks:
                    task.cancel()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(sender.quiesce(), SEND_GRACE)
                for task in outward:
                    task.cancel()


async def _work(settings: Settings, services: Services, owner: Owner, platforms: list[str]) -> None:
    """The agent stack takes seconds to import. Meanwhile messages are stored and commands answered."""

    def load() -> "Agent":
        from agent_core.agent.graph import Agent

        return Agent(services, settings.models)

    for model in settings.models:
        log.info(
            "Model %s is %s at %s", model.name, model.model, urlsplit(model.base_url).hostname or model.use
        )
    agent = await asyncio.to_thread(load)
    runner = Runner(
        services.db, owner, platforms, agent.work, services.say, settings.timezone, settings.max_runs
    )
    parts = [asyncio.create_task(runner.serve()), asyncio.create_task(agent.serve())]
    try:
        await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)  # the bot cannot go on without either
    finally:
        for task in parts:  # in this order, or a run would see its model or its tools close under it
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task


def open_home(settings: Settings) -> Home:
    home = Home(settings.home)
    try:
        home.create()
    except OSError as error:
        raise SettingsError(
            f"Cannot use {home.root}: {error.strerror}. Set CHITAL_HOME to a folder of yours."
        ) from None
    return home


def _occupy(stack: contextlib.AsyncExitStack, home: Home, channels: Sequence[Channel]) -> Owner:
    """Only one process at a time may send for a platform, or its messages would go out twice."""
    for name in (channel.name for channel in channels if not channel.abilities.local):
        if (lock := try_lock(home.locks / name)) is None:
            raise SettingsError(f"Another Chital is already serving {name} from {home.root}. Stop it first.")
        stack.enter_context(lock)
    return stack.enter_context(contextlib.closing(Owner(home.locks)))


async def _open_database(stack: contextlib.AsyncExitStack, settings: Settings) -> Database:
    try:
        db = await stack.enter_async_context(Database(settings.database_url))
        await db.run(migrate.upgrade)
    except StoreError as error:
        raise SettingsError(
            f"Cannot open {settings.database_url}: {error}. Check CHITAL_DATABASE_URL."
        ) from None
    return db


async def _open_sandbox(settings: Settings) -> tuple[Sandbox | None, str]:
    hidden = [settings.home, *settings.files]
    try:
        return await open_sandbox(settings.sandbox, settings.sandbox_limits, hidden=hidden), ""
    except SandboxUnavailable as error:
        log.warning("The shell is off. %s", error)
        return None, str(error)
