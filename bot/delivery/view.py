"""What a run's live message says, given the events so far."""

import time
from dataclasses import dataclass, field

from agent_core.events import Event, Plan, Started, Step, Text, Waiting
from bot.texts import Texts, plain

DRAFT_AFTER = 1.0  # seconds of streaming; a shorter answer is simply sent
STATUS_AFTER = 10.0  # seconds in which typing is sign enough, if no tool has run
LINE_CHARS = 120
PLAN_LINES = 12

_MARKS = {"completed": "✅", "in_progress": "▶️", "pending": "▫️"}


@dataclass
class View:
    born: float = field(default_factory=time.monotonic)
    started: bool = False
    plan: Plan | None = None
    activity: Step | Waiting | None = None
    deltas: list[str] = field(default_factory=list)
    streaming_since: float = 0.0

    def apply(self, event: Event) -> None:
        match event:
            case Text(delta, first):
                if first:
                    self.deltas, self.streaming_since = [], time.monotonic()
                self.deltas.append(delta)
            case Started():
                self.started = True
            case Plan():
                self.plan = event
            case Step() | Waiting():
                self.activity, self.deltas = event, []

    def has_draft(self) -> bool:
        return bool(self.deltas) and time.monotonic() - self.streaming_since >= DRAFT_AFTER

    def has_news(self) -> bool:
        """Whether a status would say more than a typing mark does."""
        return (
            not self.started
            or bool(self.plan or self.activity)
            or time.monotonic() - self.born >= STATUS_AFTER
        )

    def status(self, say: Texts, language: str) -> str:
        match self.activity:
            case _ if not self.started:
                line = say(language, "progress.queued")
            case Waiting(reason):
                line = say(language, f"progress.{reason}")
            case Step(_, description) if description.strip():
                line = f"⏳ {plain(description, LINE_CHARS)}"
            case Step(tool) if f"step.{tool}" in say.catalogue:
                line = say(language, f"step.{tool}")
            case _:
                line = say(language, "progress.working")
        if minutes := int(time.monotonic() - self.born) // 60:
            line += " " + say(language, "progress.minutes", minutes=minutes)
        return "\n".join([*self._plan_lines(), "", line]).strip()

    def _plan_lines(self) -> list[str]:
        """Of a long plan, the stretch around the first step that is not done."""
        todos = self.plan.todos if self.plan else []
        current = next((n for n, todo in enumerate(todos) if todo["status"] != "completed"), len(todos))
        start = max(0, min(current - 2, len(todos) - PLAN_LINES))
        shown = todos[start : start + PLAN_LINES]
        return [f"{_MARKS[todo['status']]} {plain(todo['content'], LINE_CHARS)}" for todo in shown]
