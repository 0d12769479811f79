"""Fetches what a message comes with or points at, as soon as it is stored: links expire."""

import asyncio
import importlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import filetype

from agent_core import images
from agent_core.home import Home
from agent_core.messages import Piece
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.redaction import Secrets
from agent_core.runs import requests
from agent_core.store import inbox, outbox, runs
from agent_core.store.database import Database, Transaction
from agent_core.workspace import WorkspaceError
from bot.quoting import quoted
from bot.texts import Texts
from channels.base import Channel
from channels.errors import ChannelError, Passing, Throttled
from channels.messages import Attachment

log = logging.getLogger(__name__)

T = TypeVar("T")

AT_ONCE = 16
RETRY_SECONDS = (1.0, 3.0, 10.0, 20.0)
MOST_QUOTES = 30
MOST_QUOTED_FILES = 10


@dataclass
class _Haul:
    words: list[str] = field(default_factory=list)  # of voice notes
    notes: list[str] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)  # what, and why


class Fetcher:
    def __init__(
        self,
        db: Database,
        home: Home,
        channels: Mapping[str, Channel],
        transcriber: ModelSpec | None,
        say: Texts,
        secrets: Secrets,
    ) -> None:
        self._db, self._home, self._channels, self._say, self._secrets = db, home, channels, say, secrets
        self.transcriber = transcriber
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
        channel, haul = self._channels[fetch.platform], _Haul()
        attachments = [Attachment(**fields) for fields in fetch.wanted["files"]]
        if context := fetch.wanted["context"]:
            try:
                found = await self._patiently(channel.look_up, context)
            except Exception as error:  # noqa: BLE001 - the request goes on without it
                self._fail(haul, "the earlier messages", error)
            else:
                haul.notes += (self._secrets.redact(quoted(quote)) for quote in found.quotes[-MOST_QUOTES:])
                attachments += found.attachments[-MOST_QUOTED_FILES:]
        for attachment in attachments:
            target = self._home.downloads / secrets.token_hex(12)
            try:
                name = await self._patiently(channel.download, attachment, target)
                if attachment.voice and self.transcriber:
                    haul.words.append(await self._transcribe(self.transcriber, target, name))
                else:
                    await asyncio.to_thread(self._keep, haul, fetch.conversation_id, name, target)
            except Exception as error:  # noqa: BLE001 - the request goes on without it
                self._fail(haul, "the voice note" if attachment.voice else attachment.name or "a file", error)
            finally:
                target.unlink(missing_ok=True)
        only_voice = bool(attachments) and all(attachment.voice for attachment in attachments)
        await self._db.insist(self._record, fetch, haul, unheard=only_voice and not haul.words)

    async def _patiently(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                async with self._slots:
                    return await call(*arguments)
            except (Passing, Throttled) as error:
                if (wait := next(waits, None)) is None:
                    raise
                await asyncio.sleep(error.seconds if isinstance(error, Throttled) else wait)

    async def _transcribe(self, model: ModelSpec, audio: Path, name: str) -> str:
        await asyncio.to_thread(importlib.import_module, "openai")  # slow, if the agent has yet to load it
        from agent_core.models.transcription import transcribe

        return self._secrets.redact(await transcribe(model, audio, name or "voice.ogg"))

    def _keep(self, haul: _Haul, conversation_id: str, name: str, source: Path) -> None:
        size, is_picture = source.stat().st_size, filetype.guess_mime(source) in images.TYPES
        path = self._home.workspace(conversation_id).add_upload(name, source)
        haul.notes.append(f"[Attached: {path}, {size:,} bytes]")
        haul.pictures += [path] if is_picture else []

    def _fail(self, haul: _Haul, name: str, error: Exception) -> None:
        reason = self._secrets.redact(str(error))
        if not isinstance(error, ChannelError | WorkspaceError | ModelError):  # its text may hold a host path
            log.error("Cannot fetch %s", name, exc_info=error)
            reason = "something went wrong in the bot, and its log has the cause"
        haul.failures.append((name, reason))
        haul.notes.append(f"[Could not fetch {' '.join(name.split())}: {reason}]")

    def _record(self, tx: Transaction, fetch: inbox.Fetch, haul: _Haul, *, unheard: bool) -> None:
        run_id = inbox.fetched(
            tx, fetch, Piece("\n".join(haul.words), notes=haul.notes, images=haul.pictures)
        )
        if run_id is None or not haul.failures:
            return
        run = runs.get(tx, run_id)
        language = run.speaker.language
        lines = (
            self._say(language, "intake.not_fetched", name=name, reason=why) for name, why in haul.failures
        )
        unread = inbox.unread(tx, run_id)
        if unheard and run.state == "queued" and len(unread) == 1 and not unread[0].piece.text:
            requests.stop(tx, run, "\n".join(lines))  # there is nothing to ask the model
        else:
            outbox.post(tx, outbox.Destination.of(run), "\n".join(lines))
