"""The routes of threads and runs that LangGraph's SDK and DeerFlow's callers use."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace

from aiohttp import web

from bot.api import inputs
from bot.api.routing import MEMBER, SSE, THREAD, VIEWER, ApiRequest, Route
from bot.api.sse import idempotency_key, send_events, with_errors_as_events
from bot.compat import langgraph_state
from bot.compat.langgraph_inputs import GraphRun, NewThread, ThreadChange, ThreadSearch
from bot.threads import chats, shapes
from bot.threads.event_stream import ThreadUpdate


async def stream_run(call: ApiRequest) -> web.StreamResponse:
    """Post a message, and stream its run as LangGraph's events."""
    body: GraphRun = call.body
    requested = [body.stream_mode] if isinstance(body.stream_mode, str) else body.stream_mode
    modes = {"error", "end", *("messages-tuple" if mode == "messages" else mode for mode in requested)}
    receipt = await _start(call)
    metadata = {"run_id": str(receipt["run_id"] or ""), "thread_id": call["thread_id"]}

    async def updates() -> AsyncGenerator[ThreadUpdate, None]:
        yield ThreadUpdate("metadata", metadata, "")
        async with contextlib.aclosing(langgraph_state.stream(*call.in_thread, receipt)) as parts:
            async for event, data in parts:
                if event == "messages-tuple" and event in modes:
                    chunk = data | {"type": "AIMessageChunk"} if data["type"] == "ai" else data
                    yield ThreadUpdate("messages", [chunk, metadata], "")
                elif event in modes:
                    yield ThreadUpdate(event, data, "")

    return await send_events(call, with_errors_as_events(updates()))


async def wait_run(call: ApiRequest) -> langgraph_state.Json:
    """Post a message, wait for its run, and return the state's values."""
    last = {event: data async for event, data in langgraph_state.stream(*call.in_thread, await _start(call))}
    return last["values"] | ({"__error__": last["error"]} if "error" in last else {})


async def _start(call: ApiRequest) -> shapes.Receipt:
    body: GraphRun = call.body
    text = "\n\n".join(message.text for message in body.input.messages)
    if body.if_not_exists == "create":
        await chats.create(*call.in_thread, exist_ok=True)
    return await chats.post(*call.in_thread, text, key=idempotency_key(call), model=body.model)


async def _create(call: ApiRequest) -> shapes.Thread:
    body, exist_ok = call.body, call.body.if_exists == "do_nothing"
    return await chats.create(
        *call.as_caller, body.thread_id, title=body.title, labels=body.metadata, exist_ok=exist_ok
    )


async def _search(call: ApiRequest) -> list[shapes.Thread]:
    body = call.body
    order, rising = body.sort_by.replace("thread_id", "name"), body.sort_order == "asc"
    page = slice(body.offset, body.offset + body.limit)
    return await chats.search(*call.as_caller, body.matches, body.status, page, order=order, rising=rising)


async def _history(call: ApiRequest) -> list[shapes.GraphState]:
    return [await langgraph_state.state(*call.in_thread)]


# fmt: off
_ROUTES = (
    Route("POST", "/api/threads", MEMBER, "Create a thread", _create, shapes.Thread, body=NewThread),
    Route("POST", "/api/threads/search", VIEWER, "Find your threads",
          _search, list[shapes.Thread], body=ThreadSearch),
    Route("GET", THREAD, VIEWER, "A thread", lambda c: chats.get(*c.in_thread), shapes.Thread),
    Route("PATCH", THREAD, MEMBER, "Rename a thread, or add to its metadata",
          lambda c: chats.change(*c.in_thread, c.body.title, c.body.metadata), shapes.Thread,
          body=ThreadChange),
    Route("DELETE", THREAD, MEMBER, "Delete a thread", lambda c: chats.delete(*c.in_thread), shapes.Done),
    Route("POST", f"{THREAD}/runs/stream", MEMBER, "Send a message, and stream its run in LangGraph's format",
          stream_run, SSE, body=GraphRun, idempotent=True),
    Route("POST", f"{THREAD}/runs/wait", MEMBER, "Send a message, and wait for the state's values",
          wait_run, dict[str, object], body=GraphRun, idempotent=True),
    Route("GET", f"{THREAD}/state", VIEWER, "What the model and its tools have said",
          lambda c: langgraph_state.state(*c.in_thread), shapes.GraphState),
    Route("GET", f"{THREAD}/history", VIEWER, "That state, as a list of one",
          _history, list[shapes.GraphState]),
    Route("POST", f"{THREAD}/history", VIEWER, "That state, as a list of one",
          _history, list[shapes.GraphState], body=inputs.Lenient),
)
# fmt: on

ROUTES = (
    *_ROUTES,
    *(replace(route, path=route.path.replace("/api", "/api/langgraph", 1)) for route in _ROUTES),
)
