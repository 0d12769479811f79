"""What is measured. An answer counts once a real message shows all of it."""

import asyncio
import itertools
import json
import math
import re
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from tests.bench.long_work import long_run, subagents
from tests.bench.scale import crowded, history, many_tasks, soak, usage_text
from tests.bench.stage import QUESTION, TURN_TIMEOUT, Bench, BotFailed, Json, Stage
from tests.fakes.markup import covered
from tests.fakes.model import Reply, Request
from tests.fakes.server import until
from tests.fakes.telegram import SENDING
from tests.fakes.telegram_records import Fault

BACKGROUND_WAIT = 40.0  # long enough for work that a bot defers by half a minute


async def cold_start(bench: Bench) -> Json:
    """Process start to the reply to "hi", sent at the first poll, with a new home each time."""
    walls, polls, cpus = [], [], []
    for _ in range(bench.starts + 1):  # the first start only fills the bytecode and page caches
        async with bench.stage("cold") as s:
            started = await s.start()
            polls.append(s.telegram.last_poll_at - started)
            walls.append(await s.greet() - started)
            cpus.append(s.bot.usage().cpu_s)
    return {
        "first_reply_s": statistics.median(walls[1:]),
        "first_poll_s": statistics.median(polls[1:]),
        "cpu_s": statistics.median(cpus[1:]),
        "samples_s": walls[1:],
    }


async def turns(bench: Bench) -> Json:
    """Idle weight, the size of "hi", and two rounds of one message to each of 30 chats."""
    async with bench.stage("turns") as s:
        await s.warm_up()
        first = next((r for r in s.model.requests if r.tools), s.model.requests[0])
        await asyncio.sleep(3)
        before = s.bot.usage()
        await asyncio.sleep(5)
        idle = s.bot.usage(pss=True)
        result: Json = {
            "idle": {
                "rss_mb": idle.rss_mb,
                "pss_mb": idle.pss_mb,
                "processes": idle.processes,
                "cpu_ms_per_s": (idle.cpu_s - before.cpu_s) * 1000 / 5,
            },
            "hi_request": _request_size(first),
        }
        chats = list(itertools.islice(s.users, 30))
        result["new_chat"] = await _round(s, chats)
        await asyncio.sleep(2)
        result["known_chat"] = await _round(s, chats)
        await asyncio.sleep(BACKGROUND_WAIT)
        await until(lambda: time.monotonic() - s.model.requests[-1].at > 5, 120, 0.5)
        count = 2 * len(chats)
        numbered = [r for r in s.model.requests if QUESTION.search(r.text())]
        result["with_background"] = {
            "cpu_ms_per_turn": (s.bot.usage().cpu_s - idle.cpu_s) * 1000 / count,
            "model_calls_per_turn": len(s.model.requests) / (count + 1),  # "hi" was a turn too
            "model_calls_without_tools": sum(not r.tools for r in numbered),
            "request_bytes_per_turn": sum(r.size for r in s.model.requests) // (count + 1),
        }
        result["unknown_telegram_methods"] = sorted(s.telegram.unknown_methods)
        return result


async def _round(s: Stage, chats: Sequence[int]) -> Json:
    cpu, calls, asked = s.bot.usage().cpu_s, len(s.telegram.calls), []
    for chat_id in chats:
        asked.append(s.ask(chat_id))
        if not await s.wait(asked[-1:], TURN_TIMEOUT) and len(asked) - len(s.reply_times(asked)) >= 3:
            break
        await asyncio.sleep(0.25)  # keeps one turn's clean-up out of the next turn's latency
    to_model = [at - t.asked_at for t in asked if (at := s.reached_model_at(t)) is not None]
    sent = sum(call.method != "getUpdates" for call in s.telegram.calls[calls:])
    return {
        **s.tally(asked),
        "to_model_ms": _percentiles(to_model, 1000),
        "to_reply_ms": _percentiles(s.reply_times(asked), 1000),
        "cpu_ms_per_turn": (s.bot.usage().cpu_s - cpu) * 1000 / len(asked),
        "telegram_calls_per_turn": sent / len(asked),
    }


def _request_size(request: Request) -> Json:
    system = len(request.text("system", "developer"))
    tools = len(json.dumps(request.tools, separators=(",", ":"), ensure_ascii=False)) if request.tools else 0
    return {
        "system_chars": system,
        "tool_schema_chars": tools,
        "system_plus_tools_chars": system + tools,
        "other_message_chars": len(request.text("user", "assistant", "tool")),
        "tools": len(request.tools),
        "api": request.api,
        "streams": bool(request.body.get("stream")),
    }


async def burst(bench: Bench) -> Json:
    """200 new chats at once, with a model that takes 1 s. Gives up after 60 s without a new answer."""
    async with bench.stage("burst") as s:
        await s.warm_up()
        s.model_delay, s.model.peak_in_flight = 1.0, 0
        before, calls = s.bot.usage(), len(s.telegram.calls)
        asked = [s.ask() for _ in range(200)]
        peak, done, progress_at = before.rss_mb, 0, time.monotonic()
        while done < len(asked) and time.monotonic() < min(progress_at + 60, asked[0].asked_at + 400):
            await asyncio.sleep(0.1)
            peak = max(peak, s.bot.usage().rss_mb)
            if (now_done := len(s.reply_times(asked))) > done:
                done, progress_at = now_done, time.monotonic()
        cpu, times = s.bot.usage().cpu_s - before.cpu_s, s.reply_times(asked)
        await asyncio.sleep(2)
        return {
            **s.tally(asked),
            "all_answered_s": max(times) if len(times) == len(asked) else None,
            "reply_s": _percentiles(times, 1),
            "cpu_s": cpu,
            "peak_rss_mb": peak,
            "peak_concurrent_model_calls": s.model.peak_in_flight,
            "telegram_calls": sum(call.method != "getUpdates" for call in s.telegram.calls[calls:]),
        }


async def streams(bench: Bench) -> Json:
    """100 new chats at once; each answer comes as real ones do, in 500 small chunks over about 5 s."""
    async with bench.stage("streams") as s:
        await s.warm_up()
        s.model.respond = lambda r: Reply("word " * 400 + s.respond(r).text, chunk_chars=4, chunk_delay=0.01)
        before, calls = s.bot.usage(), len(s.telegram.calls)
        asked = [s.ask() for _ in range(100)]
        await until(lambda: len(s.reply_times(asked)) == len(asked), 180, 0.2)
        cpu, times = s.bot.usage().cpu_s - before.cpu_s, s.reply_times(asked)
        await asyncio.sleep(2)
        return {
            **s.tally(asked),
            "all_answered_s": max(times) if len(times) == len(asked) else None,
            "cpu_ms_per_turn": cpu * 1000 / len(asked),
            "telegram_calls": sum(call.method != "getUpdates" for call in s.telegram.calls[calls:]),
        }


async def crash(bench: Bench) -> Json:
    """20 chats wait on a 3 s model; kill -9 comes 2.5 s after the first request; nobody asks again."""
    async with bench.stage("crash") as s:
        await s.warm_up()
        s.model_delay = 3.0
        asked = [s.ask() for _ in range(20)]
        if not await until(lambda: any(s.reached_model_at(t) for t in asked), TURN_TIMEOUT):
            raise BotFailed("no message reached the model")
        first = min(at for t in asked if (at := s.reached_model_at(t)))
        await asyncio.sleep(first + 2.5 - time.monotonic())
        s.bot.kill()
        at_kill = {
            "reached_model": sum(s.reached_model_at(t) is not None for t in asked),
            "unconfirmed_updates": len(s.telegram.pending),
            "answered": len(s.reply_times(asked)),
        }
        await asyncio.sleep(0.5)
        offline = s.ask()
        restarted = await s.start()
        await s.wait([*asked, offline], 60)
        await asyncio.sleep(5)  # time for duplicates to show
        result = {"at_kill": at_kill, **s.tally(asked)}
        answers = [at - restarted for t in asked if (at := s.answered_at(t))]
        result["restart_to_last_answer_s"] = max(answers, default=None)
        result["message_sent_while_down_answered"] = s.answered_at(offline) is not None
        s.model_delay = 0.0
        again = [s.ask(turn.chat_id) for turn in asked]
        await s.wait(again, TURN_TIMEOUT)
        return {**result, "next_message": s.tally(again)}


def long_markdown(symbol: str) -> tuple[str, list[str]]:
    """30,000 characters and the lines of their 7,000-character code block. Each line has a marker."""
    markers = (f"w{n:04}x" for n in itertools.count())

    def prose(size: int) -> str:
        text = ""
        while len(text) < size:
            text += (
                f"## Section {next(markers)}\n\n"
                f"Some **bold {next(markers)}** text, `inline_code()`, 1 < 2 & 3 > 2 (yes!) {symbol}.\n\n"
                f"- An item {next(markers)} with a [link](https://example.invalid/a_b) and snake_case.\n\n"
            )
        return text

    head = prose(11_000)
    code = [f'    if a[{n:03}] < b and c_d > 2 ** 3: print("<{next(markers)}> & *ok*")' for n in range(110)]
    text = head + "```python\ndef check():\n" + "\n".join(code) + "\n```\n\n"
    return text + prose(30_000 - len(text)) + f"The end {next(markers)}", code


async def long_reply(bench: Bench) -> Json:
    """Does a long markdown answer arrive whole, once, in order, with its code shown as code?

    An emoji is one character but two UTF-16 units, so only the second case depends on how the
    length limit is counted.
    """
    return {"no_emoji": await _long_reply(bench, "\u00e9"), "emoji": await _long_reply(bench, "\U0001f680")}


async def _long_reply(bench: Bench, symbol: str) -> Json:
    text, code = long_markdown(symbol)
    expected = re.findall(r"w\d{4}x", text)
    async with bench.stage("long") as s:
        await s.warm_up()
        s.model.respond = lambda request: Reply(text, chunk_delay=0.02)
        calls, turn = len(s.telegram.calls), s.ask()

        def pages() -> list[str]:
            shown = s.telegram.visible(turn.chat_id)
            return [m.text + (m.file.data.decode(errors="replace") if m.file else "") for m in shown]

        await until(lambda: expected[-1] in "".join(pages()), 60, 0.1)
        await asyncio.sleep(5)
        messages, whole = s.telegram.visible(turn.chat_id), "".join(pages())
        found = re.findall(r"w\d{4}x", whole)
        as_code = "\n".join(covered(m.text, e) for m in messages for e in m.entities if e["type"] == "pre")
        return {
            "chars": len(text),
            "whole": list(dict.fromkeys(found)) == expected,
            "markers": len(expected),
            "markers_missing": len(set(expected) - set(found)),
            "markers_repeated": len(found) - len(set(found)),
            "messages": len(messages),
            "files": sum(m.file is not None for m in messages),
            "code_lines": len(code),
            "code_lines_unbroken": sum(any(line in page for page in pages()) for line in code),
            "code_lines_shown_as_code": sum(line in as_code for line in code),
            "messages_with_raw_markdown": sum("**bold" in m.text or "```" in m.text for m in messages),
            "refused": dict(Counter(c.error[:80] for c in s.telegram.calls[calls:] if c.status == 400)),
        }


async def send_faults(bench: Bench) -> Json:
    """Sends to one chat fail from the moment the model answers. Another chat asks 1 s later."""
    result = {}
    for status, seconds in ((429, 3), (429, 20), (502, 10)):
        async with bench.stage(f"fault{status}") as s:
            await s.warm_up()
            result[f"{status}_for_{seconds}s"] = await _send_fault(s, status, seconds)
    return result


async def _send_fault(s: Stage, status: int, seconds: int) -> Json:
    turn = s.ask()
    faults: list[Fault] = []

    def respond(request: Request) -> Reply:
        if turn.question in request.text("user") and not faults:
            faults.append(s.telegram.fail(status, seconds, methods=SENDING, chat_id=turn.chat_id))
        return s.respond(request)

    s.model.respond = respond
    if not await until(lambda: faults, TURN_TIMEOUT):
        raise BotFailed("the message never reached the model")
    await asyncio.sleep(1)
    bystander = s.ask()
    await s.wait([turn, bystander], seconds + TURN_TIMEOUT)
    await asyncio.sleep(2)
    return {
        **s.tally([turn]),
        "reply_s": max(s.reply_times([turn]), default=None),
        "refused_calls": faults[0].hits,
        "other_chat_reply_s": max(s.reply_times([bystander]), default=None),
    }


SCENARIOS: dict[str, Callable[[Bench], Awaitable[Json]]] = {
    scenario.__name__: scenario
    for scenario in (cold_start, turns, burst, streams, crash, long_reply, send_faults)
}
CHITAL_ONLY = {
    scenario.__name__: scenario
    for scenario in (subagents, long_run, history, crowded, usage_text, many_tasks, soak)
}


def _percentiles(values: Sequence[float], scale: float) -> Json | None:
    """Nearest-rank percentiles."""
    ordered = sorted(values)
    ranks = {"p50": 0.5, "p95": 0.95, "max": 1.0}
    return {k: ordered[math.ceil(q * len(ordered)) - 1] * scale for k, q in ranks.items()} if values else None
