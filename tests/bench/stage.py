"""One bot under measurement, with a new home folder and its own fake servers."""

import asyncio
import contextlib
import itertools
import json
import re
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.bench.bot import Bot, Launcher
from tests.fakes.model import MODEL_NAME, FakeModel, Reply, Request
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram

Json = dict[str, Any]

USERS = range(100_001, 100_257)  # each has a private chat with the same id
GREETING = "Hello from the fake model"
START_TIMEOUT = 120.0
TURN_TIMEOUT = 30.0
QUESTION = re.compile(r"ping q(\d{4})")


class BotFailed(Exception):
    """The bot did not get far enough for a scenario to mean anything."""


@dataclass(frozen=True)
class Turn:
    chat_id: int
    question: str
    answer: str
    asked_at: float


class Stage:
    """One bot with a new home directory, and its two fake servers."""

    def __init__(self, telegram: FakeTelegram, model: FakeModel, bot: Bot) -> None:
        self.telegram, self.model, self.bot = telegram, model, bot
        self.model_delay = 0.0
        self.users = iter(USERS)
        self._numbers = itertools.count(1)
        model.respond = self.respond

    def respond(self, request: Request) -> Reply:
        """Answer the latest numbered question anywhere in the conversation."""
        numbers = QUESTION.findall(request.text("user"))
        return Reply(f"pong a{numbers[-1]} done" if numbers else GREETING, delay=self.model_delay)

    async def start(self) -> float:
        """Start the bot and wait for its first poll; returns when it was started."""
        started = time.monotonic()
        self.bot.start()
        await until(
            lambda: self.telegram.last_poll_at > started or not self.bot.running, START_TIMEOUT, 0.005
        )
        if self.telegram.last_poll_at < started:
            raise BotFailed(f"never polled for updates; see {self.bot.log.name} (--keep)")
        return started

    async def greet(self) -> float:
        """Say "hi" in a new chat; returns when the reply showed."""
        chat_id = next(self.users)
        turn = Turn(chat_id, "hi", GREETING, self.telegram.say(chat_id, "hi").sent_at)
        await self.wait([turn], START_TIMEOUT)
        if (at := self.answered_at(turn)) is None:
            ending = (await asyncio.to_thread(self.bot.log.read_text))[-1000:]
            raise BotFailed(f"never answered 'hi'; the user saw {self.screens([turn])}; the log: {ending}")
        return at

    async def warm_up(self) -> None:
        await self.start()
        await self.greet()
        await asyncio.sleep(2)

    def ask(self, chat_id: int | None = None) -> Turn:
        chat_id, number = chat_id or next(self.users), f"{next(self._numbers):04}"
        message = self.telegram.say(chat_id, f"ping q{number}")
        return Turn(chat_id, message.text, f"pong a{number} done", message.sent_at)

    def answered_at(self, turn: Turn) -> float | None:
        return self.telegram.seen_at(turn.chat_id, turn.answer)

    def reply_times(self, turns: Iterable[Turn]) -> list[float]:
        return [at - t.asked_at for t in turns if (at := self.answered_at(t)) is not None]

    def reached_model_at(self, turn: Turn) -> float | None:
        later = (r for r in self.model.requests if r.at >= turn.asked_at)
        return next((r.at for r in later if turn.question in r.text("user")), None)

    async def wait(self, turns: Sequence[Turn], timeout: float) -> bool:
        return await until(lambda: all(self.answered_at(t) for t in turns), timeout)

    def tally(self, turns: Sequence[Turn]) -> Json:
        """By what stands on the users' screens now."""
        copies = [sum(m.text.count(t.answer) for m in self.telegram.visible(t.chat_id)) for t in turns]
        lost = [turn for turn, count in zip(turns, copies, strict=True) if not count]
        result: Json = {"answered": len(turns) - len(lost), "lost": len(lost)}
        result["duplicated"] = sum(count > 1 for count in copies)
        return {**result, "lost_users_saw": self.screens(lost)} if lost else result

    def screens(self, turns: Iterable[Turn]) -> dict[str, int]:
        shown = (" | ".join(m.text[:120] for m in self.telegram.visible(t.chat_id)) for t in turns)
        return dict(Counter(text or "(nothing)" for text in shown).most_common(5))


@dataclass
class Bench:
    launcher: Launcher
    work: Path
    starts: int = 3

    @contextlib.asynccontextmanager
    async def stage(self, label: str) -> AsyncIterator[Stage]:
        directory = Path(tempfile.mkdtemp(prefix=f"{label}-", dir=self.work))
        async with FakeTelegram() as telegram, FakeModel() as model:
            port, port2 = _free_ports()
            values = {
                "telegram_url": telegram.url,
                "token": telegram.token,
                "model_url": model.base_url,
                "model": MODEL_NAME,
                "user_ids_csv": ",".join(map(str, USERS)),
                "user_ids_json": json.dumps(list(USERS)),
                "user_ids_json_strings": json.dumps([str(user) for user in USERS]),
                "port": str(port),
                "port2": str(port2),
                "python": sys.executable,
            }
            bot = self.launcher.prepare(directory / "home", directory / "bot.log", values)
            try:
                yield Stage(telegram, model, bot)
            finally:
                bot.kill()
                _write_evidence(directory, telegram, model)


def _free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def _write_evidence(directory: Path, telegram: FakeTelegram, model: FakeModel) -> None:
    for name, records in (("telegram", telegram.calls), ("model", model.requests)):
        lines = (json.dumps(vars(record), default=lambda _: "(file)") + "\n" for record in records)
        (directory / f"{name}.jsonl").write_text("".join(lines))
