"""Checks each platform's credentials and SDK, and the connection of a running bot."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Mapping

from agent_core.common.data_folder import DataFolder
from agent_core.common.file_locks import try_lock
from agent_core.db import channel_health
from agent_core.db.database import Database, is_postgresql
from bot.common.findings import Check, Finding
from bot.common.texts import duration
from bot.settings import Settings, adapters
from channels.errors import ChannelError
from channels.platforms import PLATFORMS


async def check_channel(
    settings: Settings, name: str, options: Mapping[str, str], *, evict: bool = False
) -> Check:
    """Try a platform's credentials. With `evict`, do so even if that disconnects a copy elsewhere."""
    channel = adapters.open_channel(name, options)
    try:
        if channel.capabilities.exclusive and is_served(settings, name):
            yield Finding("warn", "The credentials were not tried, as that would disconnect the running bot.")
            return
        if channel.capabilities.exclusive and not evict and (other := _possible_other_client(settings)):
            yield Finding("warn", f"The credentials were not tried, as that would disconnect {other}.")
            return
        yield Finding("ok", f"{adapters.title(name)} knows the bot as {await channel.check()}.")
        if channel.capabilities.exclusive and not evict:
            yield Finding(
                "warn", "That took its one connection for a moment, from any copy running elsewhere."
            )
        try:
            advice = await channel.setup_warnings()
        except ChannelError as error:
            advice = [f"Its permissions could not be read: {error}"]
        for text in advice:
            yield Finding("warn", text)
    finally:
        await channel.close()


async def would_evict(settings: Settings, name: str, options: Mapping[str, str]) -> bool:
    """Return whether `check_channel` could disconnect a copy that uses another data folder."""
    channel = adapters.open_channel(name, options)
    await channel.close()
    return channel.capabilities.exclusive and not is_served(settings, name)


async def check_platform(settings: Settings, name: str) -> Check:
    """Check a configured platform: the running bot's connection, the credentials and the SDK."""
    if is_served(settings, name):
        async with Database(settings.database_url) as db:
            stored = [link for link in await db.run(channel_health.health) if link.platform == name]
        for link in stored:
            since = duration(time.time() - link.since)
            if link.problem:
                yield Finding("FAIL", f"The running bot has been cut off for {since}: {link.problem}")
            else:
                yield Finding("ok", f"The running bot has been connected for {since}.")
    async for finding in check_channel(settings, name, settings.channels[name]):
        yield finding
    if (sdk := PLATFORMS[name].sdk) and sdk not in sys.modules:  # its adapter needs it only to listen
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", f"import {sdk}", stderr=asyncio.subprocess.PIPE
        )
        try:
            _, stderr = await process.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise adapters.unloadable(name, stderr.decode(errors="replace").strip().rpartition("\n")[2])


def _possible_other_client(settings: Settings) -> str:
    """Name a program that may hold the connection, and whose lock is not visible from here."""
    if settings.from_deerflow:
        return "DeerFlow, if it still runs"
    return "a bot on another machine" if is_postgresql(settings.database_url) else ""


def is_served(settings: Settings, platform: str) -> bool:
    """Return whether a running bot holds the platform's lock.

    The lock is released at once, or a bot that starts meanwhile would mistake this for a second copy.
    """
    if not (path := DataFolder(settings.home).locks / platform).exists():
        return False
    if lock := try_lock(path):
        lock.close()
    return lock is None
