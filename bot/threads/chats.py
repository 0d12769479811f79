"""A caller's threads, and what they say there. It all goes through the intake, as any chat does."""

import asyncio
import itertools
import json
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from agent_core.common.file_locks import try_lock
from agent_core.db.database import Transaction
from agent_core.identity import rooms
from agent_core.outbox.outbox import Destination
from agent_core.runs import runs, submission
from agent_core.runs.inbox import Fetch
from agent_core.threads import threads, web_messages
from agent_core.threads.threads import Thread
from agent_core.threads.web_messages import Enclosure, Entry
from bot.common.api_errors import Refusal
from bot.inbound import commands
from bot.inbound.arrival import Arrival
from bot.inbound.messages import LONGEST_TEXT, MOST_FILES
from bot.threads import shapes, views
from bot.threads.channel import WEB, place_of
from bot.threads.event_stream import Cursor
from bot.threads.service import Caller, Desk
from channels.messages import Attachment, Click, Message, User

TITLE_CHARS = 80
LARGEST_LABELS = 16_384  # characters of JSON

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_Taken = tuple[shapes.Receipt, Fetch | None]


async def create(
    desk: Desk,
    caller: Caller,
    name: str | None = None,
    *,
    title: str = "",
    labels: dict[str, Any] | None = None,
    exist_ok: bool = False,
) -> shapes.Thread:
    chosen = str(uuid.uuid4()) if name is None else name
    if not _NAME.fullmatch(chosen):
        raise Refusal(
            "invalid", "A thread's id has up to 128 letters, digits, dots, hyphens and underscores."
        )

    def work(tx: Transaction) -> shapes.Thread:
        if (thread := threads.find(tx, caller.id, chosen)) and not exist_ok:
            raise Refusal("conflict", "You have a thread with this id already. Use it, or choose another.")
        address, shown = caller.room.at(chosen), desk.secrets.redact(title)
        return views.thread(tx, thread or threads.create(tx, caller.id, address, shown, _fit(labels or {})))

    return await desk.db.run(work)


async def listing(desk: Desk, caller: Caller, limit: int, offset: int) -> shapes.Threads:
    def work(tx: Transaction) -> shapes.Threads:
        found = threads.of_person(tx, caller.id, "updated_at", rising=False, limit=limit + 1, offset=offset)
        shown = [views.thread(tx, thread) for thread in found[:limit]]
        return {"threads": shown, "next": offset + limit if len(found) > limit else None}

    return await desk.db.run(work)


async def search(
    desk: Desk,
    caller: Caller,
    wanted: Callable[[Thread], bool],
    status: str | None,
    page: slice,
    *,
    order: threads.Order,
    rising: bool,
) -> list[shapes.Thread]:
    """A status takes look-ups, so it is tested last."""

    def work(tx: Transaction) -> list[shapes.Thread]:
        every = threads.of_person(tx, caller.id, order, rising=rising, limit=None, offset=0)
        shown = (views.thread(tx, thread) for thread in every if wanted(thread))
        found = (thread for thread in shown if status in (None, thread["status"]))
        return list(itertools.islice(found, page.start, page.stop))

    return await desk.db.read(work)


async def get(desk: Desk, caller: Caller, name: str) -> shapes.Thread:
    return await desk.db.run(lambda tx: views.thread(tx, desk.thread(tx, caller, name)))


async def change(
    desk: Desk, caller: Caller, name: str, title: str | None = None, labels: dict[str, Any] | None = None
) -> shapes.Thread:
    def work(tx: Transaction) -> shapes.Thread:
        thread = desk.thread(tx, caller, name)
        shown = thread.title if title is None else desk.secrets.redact(title)
        merged = _fit(thread.labels | (labels or {}))
        return views.thread(tx, threads.change(tx, thread, title=shown, labels=merged))

    return await desk.db.run(work)


async def delete(desk: Desk, caller: Caller, name: str) -> shapes.Done:
    """What the thread shows. Its runs stay on record, as after /new."""

    def work(tx: Transaction) -> None:
        thread = desk.thread(tx, caller, name)
        if views.state_of(tx, thread) != "idle":
            raise Refusal("conflict", "This thread has work that is not finished. Stop it first.")
        threads.delete(tx, thread)

    await desk.db.run(work)
    desk.channel.wake_readers(place_of(caller.id, name))
    return {"success": True, "message": "The thread is deleted."}


async def messages(
    desk: Desk, caller: Caller, name: str, limit: int, before: int | None = None
) -> shapes.Messages:
    """The newest, oldest first. Following from the cursor replays the runs that have not ended."""

    def work(tx: Transaction) -> shapes.Messages:
        thread = desk.thread(tx, caller, name)
        found = web_messages.newest(tx, thread, limit + 1, before)
        return {
            "messages": [views.message(thread, entry) for entry in reversed(found[:limit])],
            "next": found[limit - 1].id if len(found) > limit else None,
            "cursor": str(Cursor.now(tx, thread)),
            "state": views.state_of(tx, thread),
        }

    return await desk.db.run(work)


async def post(
    desk: Desk,
    caller: Caller,
    name: str,
    text: str,
    *,
    files: Sequence[str] | None = None,
    key: str | None = None,
    model: str | None = None,
) -> shapes.Receipt:
    """A request or a command. Without `files`, a request takes every upload that is not sent yet."""
    if len(text) > LONGEST_TEXT:
        raise Refusal("too_large", f"A message may have {LONGEST_TEXT:,} characters. Upload it as a file.")
    if model and model not in desk.services.model_names:
        raise Refusal(
            "invalid", f"There is no such model. Choose from: {', '.join(desk.services.model_names)}."
        )
    text = desk.secrets.redact(text.encode(errors="replace").decode()).replace("\0", "\ufffd").strip()
    entry_key, inbox_key = f"in:{key or uuid.uuid4().hex}", uuid.uuid4().hex

    def work(tx: Transaction) -> _Taken:
        thread = desk.thread(tx, caller, name)
        if earlier := web_messages.find(tx, thread, entry_key):
            if earlier.text != text:
                raise Refusal("conflict", "This idempotency key was used for another message. Use a new one.")
            return _receipt(tx, thread, earlier), None
        thread, enclosed = _bring_here(desk, tx, caller, thread), _enclosed(tx, desk, thread, text, files)
        if model:
            rooms.choose_model(tx, rooms.current_conversation(tx, thread.address).id, model)
        if not (thread.title or _is_command(desk, text)):
            threads.change(tx, thread, title=" ".join(text.split())[:TITLE_CHARS] or enclosed[0].name)
        entry_id = web_messages.add(tx, thread, entry_key, "user", text)
        web_messages.attach(tx, entry_id, [file.id for file in enclosed])
        attachments = tuple(Attachment(file.snapshot, file.name, file.size) for file in enclosed)
        item = Message(
            inbox_key, str(entry_id), place_of(caller.id, name), _user(caller), text, attachments=attachments
        )
        run_id, fetch = _take(desk, tx, caller, thread, item)
        if run_id:
            web_messages.change(tx, thread, entry_id, run_id=run_id)
        entry = web_messages.get(tx, thread, entry_id)
        assert entry
        return _receipt(tx, thread, entry), fetch

    return await asyncio.shield(_commit(desk, caller, name, work))


async def click(desk: Desk, caller: Caller, name: str, message_id: int, action: str) -> shapes.Receipt:
    key = uuid.uuid4().hex

    def work(tx: Transaction) -> _Taken:
        thread = desk.thread(tx, caller, name)
        entry = web_messages.get(tx, thread, message_id)
        if entry is None or action not in (offered for _, offered in entry.buttons):
            raise Refusal("gone", "That message has no such button, or it is used up. Read the thread again.")
        thread = _bring_here(desk, tx, caller, thread)
        cursor = Cursor.now(tx, thread)
        item = Click(key, str(message_id), place_of(caller.id, name), _user(caller), action)
        run_id, fetch = _take(desk, tx, caller, thread, item)
        return {"message": None, "run_id": run_id, "cursor": str(cursor)}, fetch

    return await asyncio.shield(_commit(desk, caller, name, work))


async def stop(desk: Desk, caller: Caller, name: str) -> shapes.Done:
    def work(tx: Transaction) -> int:
        if _is_abandoned(desk, thread := desk.thread(tx, caller, name)):
            thread = threads.move(tx, thread, caller.room)
        unfinished = threads.run_states(tx, thread.address)
        for run_id in unfinished:
            submission.stop(tx, runs.get(tx, run_id), desk.say(caller.speaker.language, "run.stopped"))
        return len(unfinished)

    stopped = await desk.db.run(work)
    return {"success": True, "message": "It is being stopped." if stopped else "Nothing is running."}


async def take_over(desk: Desk, caller: Caller, name: str) -> None:
    await desk.db.run(lambda tx: _bring_here(desk, tx, caller, desk.thread(tx, caller, name)))


async def _commit(
    desk: Desk, caller: Caller, name: str, work: Callable[[Transaction], _Taken]
) -> shapes.Receipt:
    """Shielded, or a caller who hangs up would leave a message stored and its files never fetched."""
    receipt, fetch = await desk.db.run(work)
    if fetch:
        desk.fetch(fetch)
    desk.channel.wake_readers(place_of(caller.id, name))
    return receipt


def _take(
    desk: Desk, tx: Transaction, caller: Caller, thread: Thread, item: Message | Click
) -> tuple[int | None, Fetch | None]:
    """Returns the run that it joined or started, if any."""
    address, newest = thread.address, threads.newest_run(tx, thread.address)
    arrival = Arrival(tx, item.key, Destination(address, item.id, caller.speaker.language), desk.say)
    fetch = desk.intake.take(arrival, caller.speaker, item)
    if run_id := threads.reader_of(tx, address.platform, item.key):
        if runs.get(tx, run_id).speaker.role > caller.role:
            raise Refusal(
                "conflict", "This thread is at work with a higher role than this token's. Wait for it."
            )
        return run_id, fetch
    started = threads.newest_run(tx, address)
    return (started if started > newest else None), fetch


def _bring_here(desk: Desk, tx: Transaction, caller: Caller, thread: Thread) -> Thread:
    """A thread passes between the gateway and embedded clients when it is idle, or its client has gone."""
    if thread.address.room_id == caller.room.id:
        return thread
    if views.state_of(tx, thread) != "idle" and not _is_abandoned(desk, thread):
        where = thread.address.platform
        raise Refusal(
            "conflict", f"Another process ({where}) has work in this thread. Wait for it, or stop it."
        )
    return threads.move(tx, thread, caller.room)


def _is_abandoned(desk: Desk, thread: Thread) -> bool:
    """The gateway's work is never taken: it will be back, and others may be working for it."""
    platform = thread.address.platform
    if platform in (WEB, desk.channel.name) or not (lock := try_lock(desk.home.locks / platform)):
        return False
    lock.close()
    return True


def _enclosed(
    tx: Transaction, desk: Desk, thread: Thread, text: str, names: Sequence[str] | None
) -> list[Enclosure]:
    unsent = {file.name: file for file in web_messages.uploads(tx, thread) if file.entry_id is None}
    if names is None:
        names = [] if _is_command(desk, text) else list(unsent)
    if missing := [name for name in names if name not in unsent]:
        raise Refusal(
            "invalid", f"{missing[0][:255]} is not an upload that waits to be sent. Upload it first."
        )
    if len(names) > MOST_FILES:
        raise Refusal("too_large", f"A message may have {MOST_FILES} files. Send an archive.")
    if not (text or names):
        raise Refusal("invalid", "The message is empty. Give it a text or a file.")
    return [unsent[name] for name in dict.fromkeys(names)]


def _fit(labels: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(json.dumps(labels, ensure_ascii=False, allow_nan=False))
    except ValueError:
        raise Refusal("invalid", "The metadata holds NaN or Infinity. Send those as text.") from None
    if size > LARGEST_LABELS:
        raise Refusal(
            "invalid",
            f"A thread's metadata may have {LARGEST_LABELS:,} characters. Shorten its values.",
        )
    return labels


def _is_command(desk: Desk, text: str) -> bool:
    command = commands.parse(text)
    return bool(command and commands.find(desk.services, command[0]))


def _user(caller: Caller) -> User:
    return User(caller.account, caller.speaker.name, caller.speaker.language)


def _receipt(tx: Transaction, thread: Thread, entry: Entry) -> shapes.Receipt:
    cursor = Cursor.now(tx, thread)
    cursor.revision = entry.revision - 1
    if entry.run_id:
        cursor.runs[entry.run_id] = 0
    return {"message": views.message(thread, entry), "run_id": entry.run_id, "cursor": str(cursor)}
