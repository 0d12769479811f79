"""The CPU of an idle bot, without schedules and with a thousand: python -m tests.bench.schedules"""

import asyncio
import contextlib
import sqlite3
import tempfile
import time
from pathlib import Path

import psutil

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.stage import ANA, Stage

SECONDS = 60
_ADD = """
INSERT INTO schedules (owner_id, room_id, thread, folder, prompt, cron, timezone, state, next_at, asked_now,
                       failures, created_at, role)
SELECT 1, room_id, '', id, 'report', '0 9 1 1 *', '', 'active', ?, 0, 0, 0, 'member' FROM conversations
"""


async def idle_cpu(count):
    async with FakeTelegram() as telegram, FakeModel(lambda request: '{"facts": []}') as model:
        with tempfile.TemporaryDirectory() as folder:
            stage = Stage(telegram, model, Path(folder))
            stage.spawn()
            try:
                await stage.ask(ANA, "hi")
                await stage.ask(ANA, "/memory off")
                with contextlib.closing(sqlite3.connect(stage.home / "chital.db")) as db, db:
                    db.executemany(_ADD, [(time.time() + 86_400 + n,) for n in range(count)])
                await asyncio.sleep(10)  # LangGraph is still loading after the first reply
                process = psutil.Process(stage.process.pid)
                before = sum(process.cpu_times()[:2])
                await asyncio.sleep(SECONDS)
                return (sum(process.cpu_times()[:2]) - before) * 1000
            finally:
                await stage.kill()


async def main():
    for count, spent in zip((0, 1000), await asyncio.gather(idle_cpu(0), idle_cpu(1000)), strict=True):
        print(f"{count} schedules: {spent:.0f} ms of CPU in {SECONDS} s")


asyncio.run(main())
