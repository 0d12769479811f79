"""What one run shows the model: the history since the last cut, then its own messages."""

import json
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Self

from agent_core.common import time_zones
from agent_core.common.messages import CompactionState, HistoryCursor, Message, ModelToolCall
from agent_core.db.database import Transaction
from agent_core.llm import chat_format
from agent_core.llm.spec import estimate_tokens
from agent_core.runs import history, inbox
from agent_core.runs.leases import Lease
from agent_core.runs.recall import MAX_REQUEST_CHARS, NO_RECALL, Recall, fit_to_budget
from agent_core.runs.runs import Run

MAX_FACTS = 300
MAX_IMAGES = 10
IMAGE_TOKENS = 1_000
MAX_TRIMMED_CHARS = 300

_BACKGROUND = "Background, not a request. Earlier turns are left out to save room"


@dataclass(frozen=True)
class TranscriptEntry:
    cursor: HistoryCursor
    message: Message
    tokens: int


class Transcript:
    """It can always be rebuilt from the store, so a message is added here only once it is there."""

    def __init__(
        self,
        turn: int,
        earlier: list[tuple[HistoryCursor, Message]],
        own: list[Message],
        cut: CompactionState,
        recalled: dict[int, str],
        recall: Recall = NO_RECALL,
    ) -> None:
        self._recall = recall
        self.turn, self._earlier, self.own, self.recalled = turn, earlier, own, recalled
        self.apply(cut)

    @classmethod
    def load(cls, tx: Transaction, run: Run, lease: Lease, recall: Recall) -> Self:
        earlier = history.earlier_messages(tx, run.conversation.id, lease.cut.since[0]) if lease.turns else []
        own = history.of_run(tx, run.id) if run.started_at else []
        transcript = cls(lease.turns, earlier, own, lease.cut, {}, recall)
        transcript.recalled = fit_to_budget(
            recall.by_id(tx, run, transcript._facts_shown()).items(), MAX_REQUEST_CHARS
        )
        return transcript

    @property
    def end(self) -> HistoryCursor:
        return self.turn, len(self.own)

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in (*self.pinned, *self.shown))

    def add(self, message: Message) -> None:
        self.shown.append(self._entry(self.end, message))
        self.own.append(message)

    def apply(self, cut: CompactionState) -> None:
        """Whatever is cut, this run's requests and its plan stay word for word."""
        self.cut = cut
        own = [((self.turn, position), message) for position, message in enumerate(self.own)]
        self.shown = [self._entry(at, said) for at, said in (*self._earlier, *own) if at >= cut.since]
        gone = [said for at, said in own if at < cut.since]
        pinned = [said for said in gone if said.role == "user"]
        if cut.since > (0, 0):
            pinned.insert(0, Message("note", f"{_BACKGROUND}. {cut.summary}".strip()))
        known = {fact for said in (*pinned, *(entry.message for entry in self.shown)) for fact in said.facts}
        if pinned and own and (lost := sorted(self.recalled.keys() - known)):  # they came with a cut turn
            pinned.insert(1, Message("user", "", facts=lost))
        plans = [(at, call) for at, said in own for call in said.calls if call.name == "write_todos"]
        if plans and plans[-1][0] < cut.since:
            pinned.append(Message("note", f"Your plan so far: {plans[-1][1].arguments}"))
        self.pinned = [self._entry(cut.since, said) for said in pinned]

    def read_inbox(
        self, tx: Transaction, run: Run, zone: tzinfo, unread: list[inbox.UnreadPart] | None = None
    ) -> Message | None:
        """Store what the speaker has sent since the last step as a user turn, for the caller to add."""
        if self.unanswered_calls() or self.has_asked():
            return None
        unread = inbox.unread(tx, run.id) if unread is None else unread
        if not unread or inbox.is_incomplete(tx, unread):
            return None
        zone = time_zones.get_or_default(run.speaker.timezone, zone)
        pieces, now = [row.piece for row in unread], datetime.fromtimestamp(tx.now, zone)
        name = json.dumps(run.speaker.name, ensure_ascii=False)
        heading = f"[{name}, person {run.speaker.id}, {now:%A %Y-%m-%d %H:%M} {zone}]"
        text = "".join(piece.text if piece.cut else f"{piece.text}\n\n" for piece in pieces if piece.text)
        fresh = self._recall.for_turn(tx, run, text)
        self.recalled = fit_to_budget([*fresh.items(), *self.recalled.items()], MAX_REQUEST_CHARS)
        message = Message(
            "user",
            text.rstrip(),
            speaker_id=run.speaker.id,
            preface="\n".join([heading, *(note for piece in pieces for note in piece.notes)]),
            facts=sorted(fresh.keys() - set(self._facts_shown())),
            images=[image for piece in pieces for image in piece.images],
        )
        history.append(tx, run.id, message)
        inbox.clear(tx, run.id)
        return message

    def last_turn(self) -> tuple[list[tuple[int, ModelToolCall]], dict[str, Message]]:
        """The calls that the model last made, each with its position in the journal, and their results."""
        results: dict[str, Message] = {}
        for position in reversed(range(len(self.own))):
            message = self.own[position]
            if message.role != "tool":
                return list(enumerate(message.calls, position + 1)), results
            results[message.call_id] = message
        return [], {}

    def unanswered_calls(self) -> list[tuple[int, ModelToolCall]]:
        calls, results = self.last_turn()
        return [(position, call) for position, call in calls if call.id not in results]

    def has_asked(self) -> bool:
        return any(result.ends_run for result in self.last_turn()[1].values())

    def images(self) -> list[str]:
        """Only this run's are sent. An earlier one stays in the workspace, for view_image."""
        current = (*self.pinned, *(entry for entry in self.shown if entry.cursor[0] == self.turn))
        return [path for entry in current for path in entry.message.images][-MAX_IMAGES:]

    def request(self, system: str, images: dict[str, str]) -> chat_format.ChatMessages:
        messages = [entry.message for entry in self.pinned]
        for entry in self.shown:  # an earlier turn may name the same path as this one
            stale = entry.message.images and entry.cursor[0] != self.turn
            messages.append(replace(entry.message, images=[]) if stale else entry.message)
        return chat_format.extend([{"role": "system", "content": system}], messages, self.recalled, images)

    def _facts_shown(self) -> list[int]:
        """Those of the newest turns first."""
        entries = reversed((*self.pinned, *self.shown))
        return list(dict.fromkeys(fact for entry in entries for fact in entry.message.facts))[:MAX_FACTS]

    def _entry(self, cursor: HistoryCursor, message: Message) -> TranscriptEntry:
        if cursor < self.cut.trimmed_before:
            message = trim_message(message)
        texts = (
            message.preface,
            message.text,
            str(message.replay or ""),
            *(call.arguments for call in message.calls),
        )
        pictures = len(message.images) if cursor[0] == self.turn else 0
        return TranscriptEntry(
            cursor,
            message,
            estimate_tokens("".join(texts)) + 10 * (1 + len(message.calls)) + IMAGE_TOKENS * pictures,
        )


def trim_message(message: Message) -> Message:
    """An old result, or a long argument of an old call, without its bulk."""
    if message.role == "tool":
        return replace(message, text=_clipped(message.text), images=[])
    calls = list(message.calls)
    for index, call in enumerate(calls):
        if len(call.arguments) > 2 * MAX_TRIMMED_CHARS and call.name != "write_todos":
            values = json.loads(call.arguments).items()
            short = {key: _clipped(value) if isinstance(value, str) else value for key, value in values}
            calls[index] = replace(call, arguments=json.dumps(short))
    return replace(message, calls=calls) if calls else message


def _clipped(text: str) -> str:
    return (
        text
        if len(text) <= MAX_TRIMMED_CHARS
        else f"{text[:MAX_TRIMMED_CHARS]}\n[The rest is trimmed to save room.]"
    )
