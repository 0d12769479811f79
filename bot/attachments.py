"""Fetches a message's files as soon as it is stored, never behind the queue of runs: links expire."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path

import filetype

from agent_core import images
from agent_core.home import Home
from agent_core.redaction import Secrets
from agent_core.store import inbox, outbox, runs
from agent_core.store.database import Database, Transaction
from agent_core.workspace import WorkspaceError
from bot.texts import Texts
from channels.base import Channel
from channels.errors import ChannelError, Passing, Throttled
from channels.messages import Attachment

log = logging.getLogger(__name__)

AT_ONCE = 16
RETRY_SECONDS = (1.0, 3.0, 10.0, 20.0)


class Fetcher:
    def __init__(
        self, db: Database, home: Home, channels: Mapping[str, Channel], say: Texts, secrets: Secrets
    ) -> None:
        self._db, self._home, self._channels, self._say, self._secrets = db, home, channels, say, secrets
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._waiting: asyncio.Queue[inbox.Fetch] = asyncio.Queue()

    def start(self, fetch: inbox.Fetch) -> None:
        self._waiting.put_nowait(fetch)

    async def recover(self) -> None:
        """Take up what an earlier process left. Call it before any channel listens."""
        for fetch in await self._db.run(inbox.unfetched, list(self._channels)):
            self.start(fetch)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._fetch(await self._waiting.get()))

    async def _fetch(self, fetch: inbox.Fetch) -> None:
        notes, pictures, failures = [], [], []
        for attachment in (Attachment(**fields) for fields in fetch.attachments):
            target = self._home.downloads / secrets.token_hex(12)
            try:
                name = await self._download(self._channels[fetch.platform], attachment, target)
                path, size, is_picture = await asyncio.to_thread(
                    self._keep, fetch.conversation_id, name, target
                )
            except Exception as error:
                name, reason = attachment.name or "a file", self._secrets.redact(str(error))
                if not isinstance(error, ChannelError | WorkspaceError):  # its text may hold a host path
                    log.exception("Cannot fetch a file from %s", fetch.platform)
                    reason = "something went wrong in the bot, and its log has the cause"
                failures.append((name, reason))
                notes.append(f"[Could not fetch {' '.join(name.split())}: {reason}]")
            else:
                notes.append(f"[Attached: {path}, {size:,} bytes]")
                pictures += [path] if is_picture else []
            finally:
                target.unlink(missing_ok=True)
        await self._db.insist(self._record, fetch, notes, pictures, failures)

    async def _download(self, channel: Channel, attachment: Attachment, target: Path) -> str:
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                async with self._slots:
                    return await channel.download(attachment, target)
            except (Passing, Throttled) as error:
                if (wait := next(waits, None)) is None:
                    raise
                await asyncio.sleep(error.seconds if isinstance(error, Throttled) else wait)

    def _keep(self, conversation_id: str, name: str, source: Path) -> tuple[str, int, bool]:
        size, is_picture = source.stat().st_size, filetype.guess_mime(source) in images.TYPES
        return self._home.workspace(conversation_id).add_upload(name, source), size, is_picture

    def _record(
        self,
        tx: Transaction,
        fetch: inbox.Fetch,
        notes: list[str],
        pictures: list[str],
        failures: list[tuple[str, str]],
    ) -> None:
        if (run_id := inbox.fetched(tx, fetch, notes, pictures)) and failures:
            to = outbox.Destination.of(runs.get(tx, run_id))
            lines = (
                self._say(to.language, "intake.not_fetched", name=name, reason=why) for name, why in failures
            )
            outbox.post(tx, to, "\n".join(lines))
