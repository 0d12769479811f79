"""Gets one reply from the model. This is the only place in which a model call is tried again."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agent_core import images
from agent_core.agent.context import RunContext
from agent_core.events import Text, Waiting
from agent_core.messages import Message
from agent_core.models.chat import ChatModel
from agent_core.models.spec import ModelError
from agent_core.models.stream import Reply, whole
from agent_core.signals import RunEvent
from agent_core.store import history, runs
from agent_core.workspace import WorkspaceError

log = logging.getLogger(__name__)

RETRY_SECONDS = (1.0, 2.0, 4.0, 8.0)
LONGEST_RETRY_AFTER = 120.0
DETAIL_CHARS = 300

_BLIND = Message("note", "This task's images could not be shown to you. Do not guess at what is in them.")


async def ask(context: RunContext, model: ChatModel, system: str, tools: Sequence[dict[str, Any]]) -> Reply:
    transcript, waits = context.transcript, iter(RETRY_SECONDS)
    first_turn = transcript.first_turn
    while True:
        shown = await _images(context)
        try:
            reply = await _stream(context, model, transcript.request(system, shown), tools)
            break
        except ModelError as error:
            log.warning("The model failed in run %d: %s", context.run.id, detail(context, error))
            if error.cause == "too_long" and transcript.turns:
                transcript.shorten(transcript.history_size() // 2)
            elif shown and error.cause in ("refused", "too_long", "unknown_model"):
                context.blind = True
                await context.write(history.append, context.run.id, _BLIND)
                transcript.own.append(_BLIND)
                transcript.show_from(first_turn)
            elif error.cause == "refused" and transcript.turns and await _second_in_a_row(context):
                transcript.shorten(0)  # what the provider objects to may be in the history
            elif error.cause == "unavailable" and (wait := next(waits, None)) is not None:
                await context.record(Waiting("model"))
                await asyncio.sleep(
                    min(error.retry_after or wait * random.uniform(0.8, 1.2), LONGEST_RETRY_AFTER)
                )
            else:
                raise
    if transcript.first_turn != first_turn:  # turns are given up for good only if that has helped
        await context.write(history.show_from, context.run.conversation.id, transcript.first_turn)
    return _redacted(context, reply)


def detail(context: RunContext, error: ModelError) -> str:
    """The provider's words, fit to store. They may quote the key, or be a whole web page."""
    return context.services.secrets.redact(whole(str(error)))[:DETAIL_CHARS]


async def _second_in_a_row(context: RunContext) -> bool:
    return await context.services.db.run(runs.last_was_left_out, context.run.conversation.id)


async def _stream(
    context: RunContext, model: ChatModel, messages: list[dict[str, Any]], tools: Sequence[dict[str, Any]]
) -> Reply:
    signals, run_id, first = context.services.db.signals, context.run.id, True

    def on_text(delta: str) -> None:
        nonlocal first
        signals.send(RunEvent(run_id, Text(delta, first)))
        first = False

    return await model.complete(messages, tools, on_text)


async def _images(context: RunContext) -> dict[str, str]:
    wanted = [] if context.blind else context.transcript.images()
    for path in wanted:
        if path not in context.images:
            with contextlib.suppress(WorkspaceError):  # the model still has its path, and view_image says why
                context.images[path] = await asyncio.to_thread(images.data_url, context.workspace, path)
    context.images = {path: url for path, url in context.images.items() if path in wanted}
    return context.images


def _redacted(context: RunContext, reply: Reply) -> Reply:
    redact, message = context.services.secrets.redact, reply.message
    calls = [replace(call, arguments=redact(call.arguments)) for call in message.calls]
    text, reasoning = redact(message.text), redact(message.reasoning)
    return replace(reply, message=replace(message, text=text, calls=calls, reasoning=reasoning))
