"""The channel for web and client threads. It sends a message by storing it for the thread's readers."""

import asyncio
import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from agent_core.common.data_folder import DataFolder
from agent_core.db.database import Database, Transaction
from agent_core.identity import rooms
from agent_core.outbox import outbox
from agent_core.runs import deliverables
from agent_core.threads import threads, web_messages
from agent_core.threads.threads import Thread
from channels.base import Capabilities, Channel, Listener
from channels.errors import PermanentError
from channels.messages import Attachment, OutboundMessage, Place

WEB = "web"  # the gateway's platform
CLIENT = "client"  # an embedded client's; a second one beside it is client-2
MAX_UPLOAD_BYTES = 200 * 2**20
MAIN_THREAD = "main"  # the thread for what is sent to a person and to no thread of theirs

_LIVE = "live"  # readers follow a run's events, so its live message is not kept


def is_thread_platform(platform: str) -> bool:
    return platform.partition("-")[0] in (WEB, CLIENT)


class ThreadChannel(Channel):
    """Stores the bot's messages in threads. A chat's id is the id of its person."""

    capabilities = Capabilities(
        text_limit=10_000_000,
        measure=len,
        upload_limit=2**30,
        download_limit=MAX_UPLOAD_BYTES,
        edit_interval=60.0,
        group_edit_interval=60.0,
        live_updates_per_second=0.0,
    )

    def __init__(self, name: str, db: Database, home: DataFolder) -> None:
        self.name, self._db, self._home = name, db, home
        self._readers: dict[Place, list[Callable[[], None]]] = {}

    @contextlib.contextmanager
    def reading(self, place: Place, wake: Callable[[], None]) -> Iterator[None]:
        """Call `wake` whenever the thread changes, until the block ends."""
        readers = self._readers.setdefault(place, [])
        readers.append(wake)
        try:
            yield
        finally:
            readers.remove(wake)
            if not readers:
                del self._readers[place]

    def wake_readers(self, place: Place) -> None:
        for wake in self._readers.get(place, ()):
            wake()

    def is_private(self, chat: str) -> bool:
        return True

    async def check(self) -> str:
        return self.name

    async def listen(self, listener: Listener) -> None:
        """Wait for ever. Messages arrive through the thread service, which knows who is calling."""
        await asyncio.Future()

    async def download(self, attachment: Attachment, target: Path) -> str:
        try:
            await asyncio.to_thread(shutil.copyfile, self._home.snapshots / attachment.handle, target)
        except FileNotFoundError:
            raise PermanentError("the upload is no longer kept") from None
        return attachment.name

    async def send(self, place: Place, post: OutboundMessage) -> str:
        def store(tx: Transaction, thread: Thread) -> int:
            if existing := web_messages.find(tx, thread, post.key):
                return existing.id
            run_id = _run_of(tx, post.key.rpartition("-")[0])
            return web_messages.add(
                tx, thread, post.key, "bot", post.text, buttons=_buttons(post), run_id=run_id
            )

        return _LIVE if post.live else str(await self._write(place, store))

    async def send_file(self, place: Place, file: Path, name: str, *, key: str, reply_to: str) -> None:
        size = (await asyncio.to_thread(file.stat)).st_size

        def store(tx: Transaction, thread: Thread) -> None:
            if web_messages.find(tx, thread, key) is None:
                message_id = web_messages.add(tx, thread, key, "bot", "", run_id=_run_of(tx, key))
                version = deliverables.version_of(tx, thread.address, file.name)
                web_messages.add_file(
                    tx, thread, name, file.name, size, entry_id=message_id, version=version, uploaded=False
                )

        await self._write(place, store)

    async def edit(self, place: Place, message_id: str, post: OutboundMessage) -> None:
        if message_id == _LIVE:
            await self.send(place, post)
        else:
            await self._change(place, message_id, text=post.text, buttons=_buttons(post))

    async def delete(self, place: Place, message_id: str) -> None:
        """Do nothing, because only live messages are deleted, and those are not stored."""

    async def remove_buttons(self, place: Place, message_id: str) -> None:
        await self._change(place, message_id, buttons=[])

    async def show_typing(self, place: Place) -> None:
        """Do nothing, because readers see the thread's state."""

    async def close(self) -> None:
        """Do nothing, because no connection is open."""

    async def _change(self, place: Place, message_id: str, **fields: object) -> None:
        if message_id.isdecimal():
            await self._write(
                place, lambda tx, thread: web_messages.update(tx, thread, int(message_id), **fields)
            )

    async def _write(self, place: Place, work: Callable[[Transaction, Thread], int | None]) -> int | None:
        def write(tx: Transaction) -> int | None:
            person_id, name = int(place.chat), place.thread or MAIN_THREAD
            if (thread := threads.find(tx, person_id, name)) is None:  # a schedule outlives its thread
                address = rooms.get_address(tx, self.name, place.chat, name, private=True)
                thread = threads.create(tx, person_id, address, "", {})
            return work(tx, thread)

        result = await self._db.run_with_retry(write)
        self.wake_readers(place)
        return result


def place_of(person_id: int, name: str) -> Place:
    return Place(str(person_id), name, private=True)


def _buttons(post: OutboundMessage) -> list[tuple[str, str]]:
    return [(button.label, button.action) for button in post.buttons]


def _run_of(tx: Transaction, outbox_key: str) -> int | None:
    row = outbox.find(tx, outbox_key)
    return row.destination.run_id if row else None
