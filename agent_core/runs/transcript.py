"""What one run shows the model: the recent history, then its own messages. Rebuilt from the store."""

import itertools
import json
from datetime import datetime, tzinfo
from typing import Self

from agent_core.messages import Call, Message
from agent_core.models import wire
from agent_core.store import facts, history, inbox
from agent_core.store.database import Transaction
from agent_core.store.leases import Lease
from agent_core.store.runs import Run

HISTORY_CHARS = 160_000
MEMORY_CHARS = 4_000
MEMORY_FACTS = 100
MOST_IMAGES = 10

_DROPPED = Message("note", "Earlier turns are left out, to save room.")


class Transcript:
    def __init__(
        self, turns: dict[int, list[Message]], first_turn: int, own: list[Message], recalled: dict[int, str]
    ) -> None:
        self._loaded = self.turns = turns
        self.first_turn, self.own, self._recalled = first_turn, own, recalled
        self._start: wire.Wire | None = None  # kept, since it is the same at every step

    @classmethod
    def load(cls, tx: Transaction, run: Run, lease: Lease) -> Self:
        newest = facts.newest(tx, facts.Scope.of(run.conversation.address, run.speaker.id), MEMORY_FACTS)
        sizes = itertools.accumulate(len(fact.content) for fact in newest)
        transcript = cls(
            history.earlier_turns(tx, run.conversation.id, lease.first_turn) if lease.turns else {},
            lease.first_turn,
            history.of_run(tx, run.id) if run.state == "running" else [],
            {fact.id: fact.content for fact, size in zip(newest, sizes, strict=True) if size <= MEMORY_CHARS},
        )
        last = _size(next(reversed(transcript.turns.values()), []))  # kept whatever its size, for "continue"
        if transcript.history_size() > max(HISTORY_CHARS, last):
            # Cut by half, not just enough, so that the start then stays the same for many turns.
            transcript.shorten(max(HISTORY_CHARS // 2, last))
            history.show_from(tx, run.conversation.id, transcript.first_turn)
        return transcript

    def read_inbox(self, tx: Transaction, run: Run, zone: tzinfo) -> list[Message]:
        """Store what the speaker has sent since the last step as a user turn. The caller adds it to `own`."""
        if self.unanswered_calls() or self.has_asked():
            return []
        unread = inbox.unread(tx, run.id)
        if not unread or inbox.incomplete(tx, unread):
            return []
        pieces, now = [row.piece for row in unread], datetime.fromtimestamp(tx.now, zone)
        name = json.dumps(run.speaker.name, ensure_ascii=False)
        heading = f"[{name}, person {run.speaker.id}, {now:%A %Y-%m-%d %H:%M} {zone}]"
        message = Message(
            "user",
            "".join(
                piece.text if piece.cut else f"{piece.text}\n\n" for piece in pieces if piece.text
            ).rstrip(),
            speaker_id=run.speaker.id,
            preface="\n".join([heading, *(note for piece in pieces for note in piece.notes)]),
            facts=self._facts_not_yet_shown(),
            images=[image for piece in pieces for image in piece.images],
        )
        history.append(tx, run.id, message)
        inbox.clear(tx, run.id)
        return [message]

    def has_asked(self) -> bool:
        return any(message.ends_run for message in self.own)

    def history_size(self) -> int:
        return sum(map(_size, self.turns.values()))

    def shorten(self, size: int) -> None:
        """Leave out the oldest turns, whole and at least one, until the rest fit."""
        excess = self.history_size() - size
        for number, turn in self.turns.items():
            excess -= _size(turn)
            if excess <= 0:
                self.show_from(number + 1)
                return

    def show_from(self, first_turn: int) -> None:
        self.turns = {number: turn for number, turn in self._loaded.items() if number >= first_turn}
        self.first_turn, self._start = first_turn, None

    def _facts_not_yet_shown(self) -> list[int]:
        if not self._recalled:
            return []
        shown = {fact for turn in (*self.turns.values(), self.own) for said in turn for fact in said.facts}
        return sorted(self._recalled.keys() - shown)

    def forget(self, fact_id: int) -> None:
        self._recalled.pop(fact_id, None)
        self._start = None

    def images(self) -> list[str]:
        """Only this run's are sent. An earlier one stays in the workspace, for view_image."""
        return [path for message in self.own for path in message.images][-MOST_IMAGES:]

    def unanswered_calls(self) -> list[tuple[int, Call]]:
        """Those of the model's last turn that have no result yet, each with its position in the journal."""
        answered = set()
        for position in reversed(range(len(self.own))):
            message = self.own[position]
            if message.role != "tool":
                return [
                    (at, call)
                    for at, call in enumerate(message.calls, position + 1)
                    if call.id not in answered
                ]
            answered.add(message.call_id)
        return []

    def request(self, system: str, images: dict[str, str]) -> wire.Wire:
        if self._start is None:
            earlier = itertools.chain([_DROPPED] if self.first_turn else [], *self.turns.values())
            self._start = wire.extend([{"role": "system", "content": system}], earlier, self._recalled, {})
        return wire.extend(self._start, self.own, self._recalled, images)


def _size(turn: list[Message]) -> int:
    return sum(len(m.preface) + len(m.text) + sum(len(call.arguments) for call in m.calls) for m in turn)
