"""Scenarios of size: a long history, a large database, many tasks and many turns. They suit only Chital."""

import asyncio
import contextlib
import itertools
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from tests.bench.long_work import stored_bytes
from tests.bench.stage import USERS, Bench, BotFailed, Json, Stage
from tests.fakes.model import Reply, Request, ToolCall
from tests.fakes.server import until

TIMED_TURNS = 150  # enough for a CPU clock that ticks every 10 ms
REST_SECONDS = 31  # until the spare connections of a burst have been closed


async def _turns(s: Stage, chats: list[int]) -> None:
    """One in each chat, side by side."""
    asked = [s.ask(chat) for chat in chats]
    if not await s.wait(asked, 120):
        raise BotFailed(f"not all were answered: {s.tally(asked)}")


async def _cpu_ms(s: Stage, chats: list[int]) -> float:
    """Of one turn, taken one after another."""
    before = s.bot.usage().cpu_s
    for chat in chats:
        await _turns(s, [chat])
    return (s.bot.usage().cpu_s - before) * 1000 / len(chats)


def _without_learning(s: Stage) -> None:
    """It falls due by the clock, and would land in whichever turns were being timed by then."""
    with (
        contextlib.closing(sqlite3.connect(Path(s.bot.env["CHITAL_HOME"]) / "chital.db", timeout=30)) as db,
        db,
    ):
        db.execute("UPDATE conversations SET learn_at = NULL, learned_turns = turns")


async def history(bench: Bench) -> Json:
    """Turns 201 to 230 of five conversations, against first turns before and after them."""
    async with bench.stage("history") as s:
        await s.warm_up()
        old = list(itertools.islice(s.users, 5))
        for _ in range(200):
            await _turns(s, old)
            s.model.requests.clear()
        await asyncio.sleep(1)
        first, late = [], []
        for _ in range(3):
            _without_learning(s)
            first.append(await _cpu_ms(s, list(itertools.islice(s.users, TIMED_TURNS // 3))))
            late.append(await _cpu_ms(s, old * (TIMED_TURNS // 15)))
        return {"first_cpu_ms": first, "late_cpu_ms": late, "ratio": sum(late) / sum(first)}


def _multiply(home: Path, count: int) -> None:
    """Copies of the one conversation there, each with its own person, room, run, messages and deliveries."""
    with contextlib.closing(sqlite3.connect(home / "chital.db")) as db, db:
        db.execute("CREATE TEMP TABLE numbers (n)")
        db.executemany("INSERT INTO numbers VALUES (?)", ((n,) for n in range(1, count)))
        ids = dict.fromkeys(("id", "person_id", "room_id", "speaker_id", "run_id"), "{} + 10 * n")
        names = dict.fromkeys(("user_id", "chat", "key", "conversation_id"), "{} || '-' || n")
        tables = "people accounts rooms conversations addresses runs inbox messages events outbox usage"
        for table in tables.split():
            forms = ids | names | ({"id": "id || '-' || n"} if table == "conversations" else {})
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            values = (forms.get(column, '"{}"').format(column) for column in columns)
            db.execute(f"INSERT INTO {table} SELECT {', '.join(values)} FROM {table}, numbers")
        db.execute("UPDATE conversations SET learn_at = NULL, learned_turns = turns")


async def crowded(bench: Bench) -> Json:
    """First turns in a database of 100,000 conversations, taken in turns with those in a new one."""
    async with bench.stage("empty") as empty, bench.stage("crowded") as full:
        await full.warm_up()
        full.bot.kill()
        await asyncio.to_thread(_multiply, Path(full.bot.env["CHITAL_HOME"]), 100_000)
        await full.warm_up()
        await empty.warm_up()
        for _ in range(120):  # until it has indexed all that for search
            before = full.bot.usage().cpu_s
            await asyncio.sleep(1)
            if full.bot.usage().cpu_s - before < 0.03:
                break
        small, large = [], []
        for _ in range(3):
            for s, taken in ((empty, small), (full, large)):
                _without_learning(s)
                taken.append(await _cpu_ms(s, list(itertools.islice(s.users, TIMED_TURNS // 3))))
        size = stored_bytes(Path(full.bot.env["CHITAL_HOME"])) / 2**20
        return {"empty_cpu_ms": small, "crowded_cpu_ms": large, "ratio": sum(large) / sum(small), "mb": size}


async def usage_text(bench: Bench) -> Json:
    """`chital --help`."""
    times = []
    for _ in range(5):
        began = time.monotonic()
        await asyncio.to_thread(subprocess.run, ["chital", "--help"], check=True, capture_output=True)
        times.append(time.monotonic() - began)
    return {"seconds": statistics.median(times)}


async def many_tasks(bench: Bench) -> Json:
    """64 at once, each with five sandboxed commands that add to a file, which is then delivered."""
    file = "/mnt/user-data/outputs/lines.txt"

    def respond(request: Request) -> Reply:
        step = sum(message["role"] == "tool" for message in request.messages)
        if step < 5:
            return Reply(tool_calls=[ToolCall("bash", {"command": f"python -c 'print({step})' >> {file}"})])
        sends = [ToolCall("present_files", {"filepaths": [file]})]
        return Reply(tool_calls=sends) if step == 5 else s.respond(request)

    async with bench.stage("tasks") as s:
        await s.warm_up()
        s.model.respond, peak = respond, 0.0
        asked = [s.ask() for _ in range(64)]
        while not await s.wait(asked, 0.5) and time.monotonic() < asked[0].asked_at + 300:
            peak = max(peak, s.bot.usage(pss=True).pss_mb)
        files = ([m.file.data for m in s.telegram.visible(turn.chat_id) if m.file] for turn in asked)
        return {
            **s.tally(asked),
            "right_files": sum(sent == [b"0\n1\n2\n3\n4\n"] for sent in files),
            "seconds": max(s.reply_times(asked), default=None),
            "peak_pss_mb": peak,
        }


async def soak(bench: Bench) -> Json:
    """20,000 turns in 200 chats, each of which starts afresh after ten. One turn in 20 runs a command."""
    chats, marks = list(USERS[1:201]), {}

    def respond(request: Request) -> Reply:
        last = request.messages[-1]
        runs = last["role"] == "user" and request.tools and last["content"].endswith("shell")
        return Reply(tool_calls=[ToolCall("bash", {"command": "date > now"})]) if runs else Reply("done")

    async def everybody_says(texts: list[str], answer: str) -> None:
        waiting = {chat: s.telegram.say(chat, text).id for chat, text in zip(chats, texts, strict=True)}

        def answered() -> bool:
            for chat, asked in list(waiting.items()):
                if any(m.id > asked and answer in m.text for m in s.telegram.visible(chat)[-2:]):
                    del waiting[chat]
            return not waiting

        if not await until(answered, 180, 0.1):
            raise BotFailed(f"{len(waiting)} chats were not answered")
        s.model.requests.clear()
        s.telegram.calls.clear()

    async with bench.stage("soak") as s:
        await s.warm_up()
        s.model.respond = lambda request: respond(request) if request.tools else Reply('{"facts": []}')
        for lap in range(1, 101):
            await everybody_says(
                [f"turn {lap} {'plain' if (lap + c) % 20 else 'shell'}" for c in chats], "done"
            )
            if lap % 10 == 0:
                await everybody_says(["/new"] * len(chats), "")
            if lap % 20 == 0:
                await asyncio.sleep(REST_SECONDS)
                usage, size = s.bot.usage(), stored_bytes(Path(s.bot.env["CHITAL_HOME"]))
                marks[lap * len(chats)] = {
                    "rss_mb": usage.rss_mb,
                    "files": usage.files,
                    "database_mb": size / 2**20,
                }
        return {"at_turn": marks}
