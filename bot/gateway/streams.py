"""A thread's events over SSE and WebSocket, and LangGraph's runs. A run never depends on its stream."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from aiohttp import web

from bot.api import inputs, responses
from bot.api.routing import Call
from bot.common.api_errors import Refusal
from bot.compat import langgraph_state
from bot.threads import chats, event_stream, shapes
from bot.threads.event_stream import Update

PING_SECONDS = 15.0  # proxies close a silent stream
LONGEST_KEY = 200


async def post(call: Call) -> shapes.Receipt:
    body = call.body
    return await chats.post(*call.in_thread, body.text, files=body.files, key=_key(call), model=body.model)


async def events(call: Call) -> web.StreamResponse:
    return await _send(call, await _updates(call))


async def socket(call: Call) -> web.StreamResponse:
    updates, link = await _updates(call), web.WebSocketResponse(heartbeat=PING_SECONDS, max_msg_size=2**12)
    if not link.can_prepare(call.request):
        raise Refusal("invalid", "This is a WebSocket. For plain HTTP, use .../events.")
    await link.prepare(call.request)

    async def forward() -> None:
        with contextlib.suppress(ConnectionError):
            async with contextlib.aclosing(updates):
                async for update in updates:
                    await link.send_str(responses.encode(vars(update)).decode())

    async def listen() -> None:
        async for _ in link:  # reading is what answers pings, and notices a close
            pass

    tasks = [asyncio.create_task(forward()), asyncio.create_task(listen())]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    await link.close()
    return link


async def stream_run(call: Call) -> web.StreamResponse:
    body: inputs.GraphRun = call.body
    asked = [body.stream_mode] if isinstance(body.stream_mode, str) else body.stream_mode
    modes = {"error", "end", *("messages-tuple" if mode == "messages" else mode for mode in asked)}
    receipt = await _start(call)
    about = {"run_id": str(receipt["run_id"] or ""), "thread_id": call["thread_id"]}

    async def updates() -> AsyncGenerator[Update, None]:
        yield Update("metadata", about, "")
        async with contextlib.aclosing(langgraph_state.stream(*call.in_thread, receipt)) as parts:
            async for event, data in parts:
                if event == "messages-tuple" and event in modes:
                    chunk = data | {"type": "AIMessageChunk"} if data["type"] == "ai" else data
                    yield Update("messages", [chunk, about], "")
                elif event in modes:
                    yield Update(event, data, "")

    return await _send(call, _explained(updates()))


async def wait_run(call: Call) -> langgraph_state.Json:
    last = {event: data async for event, data in langgraph_state.stream(*call.in_thread, await _start(call))}
    return last["values"] | ({"__error__": last["error"]} if "error" in last else {})


async def _start(call: Call) -> shapes.Receipt:
    body: inputs.GraphRun = call.body
    text = "\n\n".join(message.text for message in body.input.messages)
    if body.if_not_exists == "create":
        await chats.create(*call.in_thread, exist_ok=True)
    return await chats.post(*call.in_thread, text, key=_key(call), model=body.model)


def _key(call: Call) -> str | None:
    key = call.request.headers.get("Idempotency-Key")
    if key and not (len(key) <= LONGEST_KEY and key.isascii()):
        raise Refusal("invalid", f"An Idempotency-Key may have {LONGEST_KEY} ASCII characters. Use a UUID.")
    return key


async def _updates(call: Call) -> AsyncGenerator[Update, None]:
    """What is wrong from the start is raised here, while it can still be a status."""
    after = call.request.headers.get("Last-Event-ID") or call.query.after
    await event_stream.check(*call.in_thread, after or "0")
    return _explained(event_stream.follow(*call.in_thread, after, until_settled=bool(call.query.until)))


async def _explained(updates: AsyncGenerator[Update, None]) -> AsyncGenerator[Update, None]:
    async with contextlib.aclosing(updates):
        try:
            async for update in updates:
                yield update
        except Exception as error:  # noqa: BLE001 - the status has been sent
            yield Update("error", responses.explain(error), "")


async def _send(call: Call, updates: AsyncGenerator[Update, None]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(call.request)

    async def ping() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await asyncio.sleep(PING_SECONDS)
                await response.write(b": ping\n\n")

    pinging = asyncio.create_task(ping())
    try:
        async with contextlib.aclosing(updates):
            async for update in updates:
                resume = f"id: {update.id}\n" if update.id else ""
                head = f"{resume}event: {update.event}\ndata: ".encode()
                await response.write(head + responses.encode(update.data) + b"\n\n")
    finally:
        pinging.cancel()
    return response
