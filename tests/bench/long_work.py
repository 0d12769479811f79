"""Scenarios of long work. They call Chital's own tools, so they suit no other bot."""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.bench.stage import Bench, BotFailed, Json, Stage
from tests.fakes.model import Reply, Request, ToolCall
from tests.fakes.server import until

LAYERS, WIDTH, MODEL_SECONDS = 3, 4, 1.0


async def subagents(bench: Bench) -> Json:
    """Twelve in three layers, each needing the whole layer before it and making one call to a 1 s model."""
    layers = [[f"t{layer}{number}" for number in range(WIDTH)] for layer in range(LAYERS)]
    tasks = [
        ToolCall("task", {"prompt": f"Do {name}", "id": name, "after": after})
        for layer, after in zip(layers, [[], *layers], strict=False)
        for name in layer
    ]

    def respond(request: Request) -> Reply:
        if "You are a sub-agent" in request.text("system"):
            return Reply("Did it.", delay=MODEL_SECONDS)
        if reports := request.text("tool"):
            return Reply(f"{reports.count('Did it.')} reported.", delay=MODEL_SECONDS)
        return Reply(tool_calls=tasks, delay=MODEL_SECONDS)

    async with bench.stage("subagents") as s:
        s.bot.env["CHITAL_MAX_SUBAGENTS"] = str(len(tasks))
        await s.warm_up()
        s.model.respond, cpu = respond, s.bot.usage().cpu_s
        seconds = await _time(s, "Fan out.", f"{len(tasks)} reported.")
        critical_path = (LAYERS + 2) * MODEL_SECONDS  # the lead agent plans, and answers
        return {
            "seconds": seconds,
            "critical_path_s": critical_path,
            "over_critical_path": seconds / critical_path,
            "peak_concurrent_model_calls": s.model.peak_in_flight,
            "cpu_s": s.bot.usage().cpu_s - cpu,
        }


class LongRun:
    """A model that takes 500 steps and refuses what exceeds its window. It measures at every hundredth."""

    STEPS, WINDOW = 500, 16_000
    REQUEST, ANSWER = "Write up each of the five hundred ledgers.", "All five hundred are written."

    def __init__(self, measure: Callable[[], Any]) -> None:
        self._measure = measure
        self.marks: dict[int, Any] = {}
        self.step = self.refusals = self.summaries = self.lost_request = 0

    def respond(self, request: Request) -> Reply:
        if request.size // 4 > self.WINDOW:  # as the fake counts tokens, JSON and all
            self.refusals += 1
            return Reply(f"This model's maximum context length is {self.WINDOW} tokens.", status=400)
        if not request.tools:
            self.summaries += 1
            return Reply("Many ledgers were written. " * 40)
        self.lost_request += self.REQUEST not in request.text("user")
        step, self.step = self.step, self.step + 1
        if step % 100 == 0:
            self.marks[step] = self._measure()
        if step >= self.STEPS:
            return Reply(self.ANSWER)
        path = f"ledger-{step // 2}.txt"
        write = ToolCall("write_file", {"path": path, "content": f"Entry {step:03} balances. " * 100})
        return Reply("On to the next.", [ToolCall("read_file", {"path": path}) if step % 2 else write])


async def long_run(bench: Bench) -> Json:
    """500 steps that write and read files of 2 kB, against a window of 16,000 tokens."""
    async with bench.stage("long-run") as s:
        s.bot.env["CHITAL_CONTEXT_WINDOW"] = str(LongRun.WINDOW)
        await s.warm_up()
        run = LongRun(lambda: (s.bot.usage().cpu_s, stored_bytes(Path(s.bot.env["CHITAL_HOME"]))))
        s.model.respond = run.respond
        seconds = await _time(s, run.REQUEST, run.ANSWER)
        cpu = [run.marks[step + 100][0] - run.marks[step][0] for step in range(0, run.STEPS, 100)]
        return {
            "seconds": seconds,
            "cpu_s_per_hundred_steps": cpu,
            "last_hundred_over_first": cpu[-1] / cpu[0],
            "database_kb_at_step": {step: size // 1024 for step, (_, size) in run.marks.items()},
            "summaries": run.summaries,
            "refused_as_too_long": run.refusals,
        }


def stored_bytes(home: Path) -> int:
    """Counted in pages, as the file's own size lags behind the write-ahead log."""
    with contextlib.closing(sqlite3.connect(home / "chital.db")) as db:
        return int(
            db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


async def _time(s: Stage, request: str, answer: str) -> float:
    chat_id, began = next(s.users), time.monotonic()
    s.telegram.say(chat_id, request)
    await until(lambda: s.telegram.seen_at(chat_id, answer), 300, 0.1)
    if (at := s.telegram.seen_at(chat_id, answer)) is None:
        raise BotFailed(f"never finished; the user saw {[m.text for m in s.telegram.visible(chat_id)]}")
    return at - began
