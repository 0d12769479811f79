"""Runs a minute with one worker and with three, and each process's memory.

    python -m tests.bench.workers [SECONDS]

The model takes 1 s, a worker is capped at 16 runs, and the queue is never empty. The chats are on Telegram,
whose answers are counted as the fake receives them. PostgreSQL syncs to disk.
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests import postgres
from tests.fakes.model import FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.fleet import LEADING, WORKING, Fleet
from tests.stage import Stage

CAP, MODEL_SECONDS, WARM_UP_SECONDS, ANSWER = 16, 1.0, 5.0, "Done."
CHATS_PER_SLOT = 1.5  # so that a job always waits


def megabytes(members):
    return [round(psutil.Process(member.process.pid).memory_info().rss / 2**20) for member in members]


def cpu_seconds(members):
    return [sum(psutil.Process(member.process.pid).cpu_times()[:2]) for member in members]


async def talk(telegram, chats, answered):
    """Each chat asks again as soon as it is answered."""
    asked = {chat: telegram.say(chat, "Go.").id for chat in chats}
    while True:
        await asyncio.sleep(0.02)
        for chat, last in asked.items():
            newest = next(reversed(telegram.chats[chat].messages.values()))
            if newest.id > last and newest.text == ANSWER:
                answered.append(newest.history[-1][0])
                asked[chat] = telegram.say(chat, "Go.").id


async def measure(stage, fleet, count, seconds):
    stage.model.respond = lambda request: Reply(ANSWER, delay=MODEL_SECONDS)
    stage.env |= {"CHITAL_MAX_RUNS": str(CAP), "TELEGRAM_ALLOWED_USERS": "*", "CHITAL_SANDBOX": "none"}
    leader, workers = fleet.start("run", "--no-worker"), [fleet.start("worker") for _ in range(count)]
    await fleet.until_logged(LEADING, leader)
    await fleet.until_logged(WORKING, *workers)
    await asyncio.sleep(2)
    idle, answered = megabytes(fleet.members), []
    chats = range(1000, 1000 + round(CHATS_PER_SLOT * CAP * count))
    talking = asyncio.create_task(talk(stage.telegram, chats, answered))
    await asyncio.sleep(WARM_UP_SECONDS)
    began, cpu = time.monotonic(), cpu_seconds(fleet.members)
    await asyncio.sleep(seconds)
    talking.cancel()
    runs, busy = sum(began <= at < began + seconds for at in answered), megabytes(fleet.members)
    spent = [1000 * (now - then) / runs for then, now in zip(cpu, cpu_seconds(fleet.members), strict=True)]
    return {
        "workers": count,
        "runs_a_minute": round(60 * runs / seconds),
        "peak_model_calls": stage.model.peak_in_flight,
        "cpu_ms_a_run": {"leader": round(spent[0], 1), "workers": round(sum(spent[1:]), 1)},
        "leader_mb": {"idle": idle[0], "busy": busy[0]},
        "worker_mb": {"idle": max(idle[1:]), "busy": max(busy[1:])},
    }


async def main(seconds):
    rates = []
    with postgres.Cluster(durable=True) as cluster:
        for count in (1, 3):
            async with FakeTelegram() as telegram, FakeModel() as model:
                with tempfile.TemporaryDirectory() as folder, cluster.database() as url:
                    stage = Stage(telegram, model, Path(folder), url)
                    with Fleet(stage) as fleet:
                        result = await measure(stage, fleet, count, seconds)
            print(json.dumps(result), flush=True)
            rates.append(result["runs_a_minute"])
    print(json.dumps({"three_over_one": round(rates[1] / rates[0], 2)}))


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 30.0))
