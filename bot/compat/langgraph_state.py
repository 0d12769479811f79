"""Presents a thread's state, and the stream of one turn, in LangGraph's format for DeerFlow's callers."""

import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from datetime import datetime
from typing import Any

from agent_core.common.messages import Message, ModelToolCall
from agent_core.common.workspace import OUTPUTS_DIR
from agent_core.db.database import Transaction
from agent_core.identity import rooms
from agent_core.runs import activity, deliverables, history, usage
from agent_core.threads.threads import Thread
from bot.threads import shapes
from bot.threads.event_stream import Cursor, ThreadUpdate, follow
from bot.threads.service import Caller, ThreadService

MAX_RUNS = 200  # of a state
MAX_ARTIFACTS = 1_000

Json = dict[str, Any]
StreamPart = tuple[str, Json]  # messages-tuple, values, custom, error or end; and its data

_TASK_EVENTS = {"waiting": "task_started", "running": "task_running", "completed": "task_completed"}
_TASK_EVENTS |= {"timed_out": "task_timed_out", "skipped": "task_cancelled"}
_APPROVAL_HINT = (
    "The run waits for approval. To go on, send /approve ID or /deny ID to this thread, "
    "or have an approver decide in chat or in the console."
)


async def state(service: ThreadService, caller: Caller, name: str) -> shapes.GraphState:
    def work(tx: Transaction) -> shapes.GraphState:
        thread = service.thread(tx, caller, name)
        return {
            "values": _values(tx, thread),
            "next": [],
            "checkpoint": {"thread_id": name, "checkpoint_ns": "", "checkpoint_id": str(thread.revision)},
            "parent_checkpoint": None,
            "metadata": {},
            "created_at": shapes.time(thread.updated_at),
            "tasks": [],
            "interrupts": [],
        }

    return await service.db.run(work)


async def stream(
    service: ThreadService, caller: Caller, name: str, receipt: shapes.Receipt
) -> AsyncGenerator[StreamPart, None]:
    """Yield the events from a posted message until the thread is idle or waits for approval."""
    turn = _Turn(service, receipt)
    await service.db.run(turn.skip_earlier_messages)
    async with contextlib.aclosing(
        follow(service, caller, name, receipt["cursor"], until_settled=True)
    ) as updates:
        async for update in updates:
            for part in await turn.translate(update):
                yield part
    for part in await service.db.run(lambda tx: turn.conclude(tx, service.thread(tx, caller, name))):
        yield part


class _Turn:
    """Translates the updates of one turn into LangGraph's events."""

    def __init__(self, service: ThreadService, receipt: shapes.Receipt) -> None:
        self._service, self._receipt = service, receipt
        self._seen: dict[int, int] = defaultdict(int)  # messages, by run
        self._calls: dict[int, dict[str, ModelToolCall]] = defaultdict(dict)  # of those messages
        self._draft: dict[int, tuple[str, str]] = {}  # its id and its text so far, by run
        self._restarts = 0
        self._bot_messages: dict[int, shapes.Message] = {}  # by id
        self._outcomes: dict[int, str] = {}
        self._state = "working"

    def skip_earlier_messages(self, tx: Transaction) -> None:
        """Skip the messages that an unfinished run wrote before this turn."""
        posted = datetime.fromisoformat(self._posted_at).timestamp()
        for run_id in Cursor.read(self._receipt["cursor"]).runs:
            self._seen[run_id] = sum(at < posted for at in activity.message_times(tx, run_id))
            stored = history.of_run(tx, run_id)[: self._seen[run_id]]
            self._calls[run_id] = {call.id: call for message in stored for call in message.calls}

    @property
    def _posted_at(self) -> shapes.Time:
        assert self._receipt["message"]
        return self._receipt["message"]["created_at"]

    async def translate(self, update: ThreadUpdate) -> list[StreamPart]:
        data = update.data
        match update.event:
            case "state":
                self._state = data["state"]
            case "message":
                if data["author"] == "bot" and data["text"] and data["created_at"] >= self._posted_at:
                    self._bot_messages[data["id"]] = data
            case "text":
                return await self._text(data["run_id"], data["delta"], first=data["first"])
            case _ if data["at"] < self._posted_at:
                pass
            case "subtask":
                task = {"task_id": data["id"] or str(data["position"]), "description": data["label"]}
                return [("custom", {"type": _TASK_EVENTS.get(data["state"], "task_failed"), **task})]
            case "step" | "parked" | "ended":
                if update.event == "ended":
                    self._outcomes[data["run_id"]] = data["outcome"]
                return list(self._new_parts(data["run_id"], await self._unseen(data["run_id"])))
        return []

    async def _text(self, run_id: int, delta: str, *, first: bool) -> list[StreamPart]:
        parts: list[StreamPart] = []
        if first:
            had_draft, stored = run_id in self._draft, await self._unseen(run_id)
            parts = list(self._new_parts(run_id, stored))
            if stored and stored[-1].role == "assistant":  # it was stored before its start was read
                return parts
            self._restarts += had_draft
            retry_suffix = f"-{self._restarts}" if run_id in self._draft else ""  # the model call was retried
            self._draft[run_id] = (f"{run_id}-{self._seen[run_id]}{retry_suffix}", "")
        if run_id in self._draft:
            draft_id, text = self._draft[run_id]
            self._draft[run_id] = (draft_id, text + delta)
            parts.append(("messages-tuple", {"type": "ai", "content": delta, "id": draft_id}))
        return parts

    async def _unseen(self, run_id: int) -> list[Message]:
        return await self._service.db.read(history.of_run, run_id, self._seen[run_id])

    def _new_parts(self, run_id: int, stored: Sequence[Message]) -> Iterator[StreamPart]:
        for message in _messages(run_id, stored, self._seen[run_id], self._calls[run_id]):
            if message["type"] == "ai":
                draft_id, text = self._draft.pop(run_id, ("", ""))
                if text and message["content"].startswith(text.rstrip()):
                    message |= {"id": draft_id, "content": message["content"][len(text) :]}
            if message["type"] != "human" and (message["content"] or message.get("tool_calls")):
                yield "messages-tuple", message
        self._seen[run_id] += len(stored)

    def conclude(self, tx: Transaction, thread: Thread) -> list[StreamPart]:
        """Return the turn's last events.

        Text that the bot itself sent to the chat is included as a message.
        """
        values, parts = _values(tx, thread), list[StreamPart]()
        messages = values["messages"]
        last = messages[-1] if messages and int(messages[-1]["id"].split("-")[0]) in self._outcomes else None
        sent_texts = [shown["text"] for shown in self._bot_messages.values()]
        if self._state == "waiting":
            sent_texts.append(_APPROVAL_HINT)
            values["__interrupt__"] = [{"value": "\n\n".join(sent_texts), "id": str(thread.revision)}]
        if last and last["type"] == "ai" and not last.get("tool_calls"):
            if more := _without_answer(last["content"].strip(), sent_texts):
                last["content"] += f"\n\n{more}"
                parts.append(("messages-tuple", {"type": "ai", "content": f"\n\n{more}", "id": last["id"]}))
        elif sent_texts:
            bot_message = {"type": "ai", "content": "\n\n".join(sent_texts), "id": f"entry-{thread.revision}"}
            parts.append(("messages-tuple", bot_message))
            if "asked" not in self._outcomes.values() or self._state == "waiting":
                messages.append(bot_message)
        parts.append(("values", values))
        if "failed" in self._outcomes.values():
            parts.append(("error", {"error": "RunFailed", "message": "\n\n".join(sent_texts)}))
        spent = [usage.total(tx, run_id=run_id) for run_id in self._seen]
        read, written = sum(one.input_tokens for one in spent), sum(one.output_tokens for one in spent)
        used = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return [*parts, ("end", {"usage": used})]


def _without_answer(answer: str, sent_texts: Sequence[str]) -> str:
    """Return what was sent to the chat apart from the answer.

    The answer is removed from the last text that starts with it.
    """
    rest = [text.strip() for text in sent_texts]
    if holding := [number for number, text in enumerate(rest) if text.startswith(answer)]:
        rest[holding[-1]] = rest[holding[-1]].removeprefix(answer).strip()
    return "\n\n".join(filter(None, rest))


def _values(tx: Transaction, thread: Thread) -> Json:
    address = thread.address
    conversation_id = rooms.find_conversation(tx, address.platform, str(thread.person_id), thread.name)
    shown = activity.history_run_ids(tx, conversation_id, MAX_RUNS) if conversation_id else []
    sent = reversed(deliverables.newest(tx, address, MAX_ARTIFACTS))
    return {
        "title": thread.title,
        "messages": [
            message for run_id in shown for message in _messages(run_id, history.of_run(tx, run_id), 0, {})
        ],
        "artifacts": list(dict.fromkeys(f"{OUTPUTS_DIR}/{file.name}" for file in sent)),
    }


def _messages(
    run_id: int, stored: Sequence[Message], start: int, calls: dict[str, ModelToolCall]
) -> Iterator[Json]:
    """Convert messages, leaving out notes to the model.

    `calls` holds the tool calls made before `start`, and gains the rest.
    """
    for position, message in enumerate(stored, start):
        calls |= {call.id: call for call in message.calls}
        if message.role == "note":
            continue
        common = {"content": message.text, "id": f"{run_id}-{position}"}
        if message.role == "user":
            yield {"type": "human", **common}
        elif message.role == "assistant":
            tool_calls = [
                {"name": c.name, "args": json.loads(c.arguments), "id": c.id} for c in message.calls
            ]
            yield {"type": "ai", **common, **({"tool_calls": tool_calls} if tool_calls else {})}
        else:
            call = calls[message.call_id]
            if message.ends_run and call.name == "ask_clarification":  # callers show this as the question
                asked = json.loads(call.arguments)
                options = (f"- {option}" for option in asked.get("options") or ())
                common["content"] = "\n".join([asked["question"], *options])
            yield {"type": "tool", **common, "name": call.name, "tool_call_id": call.id}
