"""One message and what comes of it: events, then an answer or an error."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from agent_core.db.database import Transaction
from agent_core.threads import threads
from bot.client.errors import ApprovalRequired, RunFailed
from bot.common.api_errors import Refusal
from bot.compat import langgraph_state
from bot.features.approvals import routes as approval_routes
from bot.features.approvals.shapes import Approval
from bot.gateway import activity
from bot.inbound import commands
from bot.threads import chats, shapes, views
from bot.threads.event_stream import Cursor, follow
from bot.threads.service import Caller, Desk

STOP_SECONDS = 3.0  # to see a run stop. The order to stop is stored either way
LOOK_SECONDS = 0.5  # no signal tells that another process has gone
LAST_MESSAGES = 200  # among which a run's last words are looked for


@dataclass(frozen=True)
class StreamEvent:
    type: str  # messages-tuple, custom, values or end
    data: dict[str, Any]


class Turns:
    """One at a time in each thread, or a second message would join the run of the first."""

    def __init__(self) -> None:
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def take(
        self,
        desk: Desk,
        caller: Caller,
        name: str,
        text: str,
        model: str,
        tell: Callable[[StreamEvent], None],
    ) -> str:
        """Returns the answer. Cancelling it stops the run, which would otherwise be resumed unasked."""
        command = (commands.parse(text) or [""])[0]
        chosen = None if commands.find(desk.services, command) else model
        async with asyncio.Lock() if command == "stop" else self._locks.setdefault(name, asyncio.Lock()):
            await chats.create(desk, caller, name, exist_ok=True)
            try:
                receipt = await chats.post(desk, caller, name, text, model=chosen)
                answer, end = await _relay(desk, caller, name, receipt, tell)
            except asyncio.CancelledError:
                await _stop(desk, caller, name)
                raise
            decided = Cursor.read(receipt["cursor"]).runs if command in ("approve", "deny") else ()
            await _check(desk, caller, name, [receipt["run_id"]] if receipt["run_id"] else decided, answer)
        tell(end)
        return answer


async def wait(desk: Desk, caller: Caller, name: str) -> str:
    """Through the approvals that are pending now. A further one is for the caller to hear of."""

    def look(tx: Transaction) -> tuple[shapes.State, list[Approval]]:
        thread = desk.thread(tx, caller, name)
        return views.state_of(tx, thread), _pending(tx, desk, caller, threads.run_states(tx, thread.address))

    state, pending = await desk.db.run(look)
    known = {one["id"] for one in pending}
    while state != "idle":
        with contextlib.suppress(Refusal):  # another process has it, for as long as that lives
            await chats.take_over(desk, caller, name)
        await asyncio.sleep(LOOK_SECONDS)
        state, pending = await desk.db.run(look)
        if state == "waiting" and any(one["id"] not in known for one in pending):
            raise _parked(name, pending, "")
    for said in reversed((await chats.messages(desk, caller, name, LAST_MESSAGES))["messages"]):
        if said["author"] == "bot" and said["text"] and said["run_id"]:
            await _check(desk, caller, name, [said["run_id"]], said["text"])
            return said["text"]
    return ""


async def _relay(
    desk: Desk, caller: Caller, name: str, receipt: shapes.Receipt, tell: Callable[[StreamEvent], None]
) -> tuple[str, StreamEvent]:
    """The end is held back: whoever stops reading there must not miss a failure."""
    last: dict[str, langgraph_state.Json] = {}
    answer = ""
    async with contextlib.aclosing(langgraph_state.stream(desk, caller, name, receipt)) as parts:
        async for kind, data in parts:
            last[kind] = data
            if kind == "values" and "messages-tuple" in last and data["messages"]:
                answer = data["messages"][-1]["content"]
            if kind not in ("error", "end"):
                tell(StreamEvent(kind, data))
    return answer, StreamEvent("end", last["end"])


async def _check(desk: Desk, caller: Caller, name: str, run_ids: Collection[int], said: str) -> None:
    for run_id in run_ids:
        outcome = (await activity.runs(desk, caller, 1, run_id + 1))["runs"][0]["outcome"]
        if outcome and outcome not in ("answered", "asked"):
            raise RunFailed(said, name, outcome)
        if not outcome:
            raise _parked(name, await desk.db.run(_pending, desk, caller, run_ids), said)


def _pending(tx: Transaction, desk: Desk, caller: Caller, run_ids: Collection[int]) -> list[Approval]:
    return [one for one in approval_routes.pending(tx, desk, caller) if one["run_id"] in run_ids]


def _parked(name: str, pending: list[Approval], said: str) -> ApprovalRequired:
    keys = ("id", "tool", "shown", "needed", "may_approve", "expires_at")
    remedy = f'Call chat("/approve ID", thread_id={name!r}), or wait({name!r}) while others decide.'
    return ApprovalRequired(
        f"{said or 'The run waits for approval.'}\n{remedy}",
        name,
        [{key: value for key, value in one.items() if key in keys} for one in pending],
    )


async def _stop(desk: Desk, caller: Caller, name: str) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            await chats.stop(desk, caller, name)
            async with contextlib.aclosing(follow(desk, caller, name)) as updates:
                async for update in updates:
                    if update.event == "state" and update.data["state"] != "working":
                        return
