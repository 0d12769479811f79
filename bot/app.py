"""Puts the parts together, starts them, and stops them in order."""

import asyncio
import contextlib
import itertools
import logging
import re
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from agent_core.agent.services import Services
from agent_core.home import Home
from agent_core.locks import Owner, try_lock
from agent_core.redaction import Secrets
from agent_core.runs.runner import Runner
from agent_core.sandbox import Sandbox, SandboxUnavailable, open_sandbox
from agent_core.signals import RunEvent, Settled
from agent_core.skills.adoption import adopt
from agent_core.skills.library import Library, absent_tools
from agent_core.store import migrate, outbox, runs
from agent_core.store.database import Database, StoreError, describe
from bot import alerts, commands, pruning, scheduler
from bot.access import Access
from bot.attachments import Fetcher
from bot.delivery.progress import Progress
from bot.delivery.route import Route
from bot.delivery.sender import Sender
from bot.intake import Intake
from bot.link import Link
from bot.service import keys
from bot.service.channel import CLIENT, WEB, ThreadChannel
from bot.service.desk import Desk
from bot.service.drafts import Drafts
from bot.settings import Settings, SettingsError
from bot.settings.gateway import SHORTEST_TOKEN
from bot.texts import Texts
from channels.base import Channel

if TYPE_CHECKING:
    from agent_core.agent.graph import Agent
    from bot.gateway.presence import Presence

log = logging.getLogger(__name__)

SEND_GRACE = 2.5  # seconds for sends that are under way at shutdown


@dataclass(frozen=True)
class App:
    db: Database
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
        with self.db.signals.watching(Settled) as settled:
            while await self.busy(platform):
                await settled.wait()
                settled.clear()


@contextlib.asynccontextmanager
async def running(
    settings: Settings, channels: Sequence[Channel], *, threads: Literal["web", "client"] | None = "web"
) -> AsyncIterator[App]:
    """The bot runs for as long as the block does. Raises SettingsError if it cannot start.

    It keeps `threads` for the gateway, which it then serves; or for an embedded client; or for nobody.
    """
    async with contextlib.AsyncExitStack() as stack:
        for channel in channels:
            stack.push_async_callback(channel.close)
        home, settings = open_home(settings), with_token(settings)
        owner = _occupy(stack, home, channels)
        platform = _occupy_threads(stack, home, threads, vital=not channels)
        db = await _open_database(stack, settings)
        sandbox, sandbox_problem = await _open_sandbox(stack, settings)

        say, secrets, access = Texts(settings.language), Secrets(settings.secrets), Access(settings)
        keeper = ThreadChannel(platform, db, home) if platform else None
        by_name = {channel.name: channel for channel in (*channels, keeper) if channel}
        routes = {name: Route(channel) for name, channel in by_name.items()}
        progress = Progress(db, routes, say, secrets)
        sender = Sender(db, home, routes, progress, say, secrets)
        fetcher = Fetcher(db, home, by_name, settings.transcriber, say, secrets)
        overview = commands.Overview(
            home,
            owner,
            tuple(model.name for model in settings.models),
            sandbox.name if sandbox else "",
            sandbox_problem,
            settings.timezone,
            Library(home, absent_tools(settings.work, shell=bool(sandbox))),
            access,
            settings.work,
        )
        intake = Intake(db, access, fetcher, overview, say, secrets)
        slots = asyncio.Semaphore(settings.max_commands)
        services = Services(db, home, secrets, say, settings.timezone, settings.work, sandbox, slots, access)
        drafts = Drafts(settings.secrets)
        desk = keeper and Desk(db, settings, keeper, intake, fetcher.start, overview, drafts, say, secrets)
        if desk:
            stack.enter_context(db.signals.listening(RunEvent, drafts.notice))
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
                scheduler.serve(db, list(by_name), access, say, settings.timezone),
                alerts.serve(db, settings, by_name, say),
                pruning.serve(db, home, settings.keep_days),
                *([sandbox.serve()] if sandbox else []),
            ]
            inward_tasks = [tasks.create_task(part) for part in inward]
            try:
                gateway = await _load_gateway(desk) if desk and platform == WEB else None
                if gateway:
                    inward_tasks.append(tasks.create_task(gateway.serve(vital=not channels)))
                    await gateway.tried.wait()
                if not (problem := gateway.problem if gateway and not channels else ""):
                    inward_tasks.append(tasks.create_task(_work(settings, services, owner, list(by_name))))
                    yield App(db, by_name, access.code if unclaimed else None, desk, gateway)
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
        from bot.gateway.presence import Presence

        return Presence(desk)

    return await asyncio.to_thread(load)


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
        adopt(home, settings.foreign_skills)
    except OSError as error:
        raise SettingsError(
            f"Cannot use {home.root}: {error.strerror}. Set CHITAL_HOME to a folder of yours."
        ) from None
    return home


def with_token(settings: Settings) -> Settings:
    """With the gateway's token filled in, and among the secrets."""
    if settings.gateway.token:
        return settings
    home = Home(settings.home)
    remedy = "Delete it to have a new one made, or set CHITAL_API_TOKEN."
    try:
        home.create()
        token = keys.kept_token(home)
    except OSError as error:
        raise SettingsError(f"Cannot use {error.filename}: {error.strerror}. Check CHITAL_HOME.") from None
    if len(token) < SHORTEST_TOKEN or not re.fullmatch("[!-~]+", token):
        raise SettingsError(f"{home.api_token} does not hold a token. {remedy}")
    return replace(
        settings, gateway=replace(settings.gateway, token=token), secrets=settings.secrets | {token}
    )


def _occupy(stack: contextlib.AsyncExitStack, home: Home, channels: Sequence[Channel]) -> Owner:
    """Only one process at a time may send for a platform, or its messages would go out twice."""
    for name in (channel.name for channel in channels if not channel.abilities.local):
        if (lock := try_lock(home.locks / name)) is None:
            raise SettingsError(f"Another Chital is already serving {name} from {home.root}. Stop it first.")
        stack.enter_context(lock)
    return stack.enter_context(contextlib.closing(Owner(home.locks)))


def _occupy_threads(
    stack: contextlib.AsyncExitStack, home: Home, kind: str | None, *, vital: bool
) -> str | None:
    """The platform on which this process keeps threads. Each embedded client has one to itself."""
    if kind is None:
        return None
    further = (f"{CLIENT}-{number}" for number in itertools.count(2)) if kind == CLIENT else ()
    for name in itertools.chain([kind], further):
        if lock := try_lock(home.locks / name):
            stack.enter_context(lock)
            return name
    taken = f"Another Chital is already serving the gateway from {home.root}."
    if vital:
        raise SettingsError(f"{taken} Stop it first.")
    log.warning("%s This one goes without.", taken)
    return None


async def _open_database(stack: contextlib.AsyncExitStack, settings: Settings) -> Database:
    try:
        db = await stack.enter_async_context(Database(settings.database_url))
        await db.run(migrate.upgrade)
    except StoreError as error:
        raise SettingsError(
            f"Cannot open {describe(settings.database_url)}: {error}. Check CHITAL_DATABASE_URL."
        ) from None
    return db


async def _open_sandbox(stack: contextlib.AsyncExitStack, settings: Settings) -> tuple[Sandbox | None, str]:
    hidden = [settings.home, *settings.files]
    try:
        sandbox = await open_sandbox(
            settings.sandbox, settings.sandbox_limits, hidden=hidden, data=settings.home
        )
    except SandboxUnavailable as error:
        log.warning("The shell is off. %s", error)
        return None, str(error)
    stack.push_async_callback(sandbox.aclose)
    return sandbox, ""
