"""Gets one reply from the model. The pool tries again; this changes a request that cannot be taken."""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from agent_core.agent import answer, budget_checks, compaction
from agent_core.common import images
from agent_core.common.events import Delayed, Text
from agent_core.common.messages import Cut, Message
from agent_core.common.signals import RunEvent
from agent_core.common.workspace import WorkspaceError
from agent_core.llm.reply_builder import whole
from agent_core.llm.spec import ModelError, Reply
from agent_core.runs import history, runs
from agent_core.tools.run_context import RunContext

log = logging.getLogger(__name__)

# Seconds for which an outage is sat out: the more work there is to lose, the longer.
LEAST_PATIENCE = 20.0
MOST_PATIENCE = 900.0
PATIENCE_PER_STEP = 60.0
DETAIL_CHARS = 300
MOST_SHRINKS = 4

_BLIND = Message("note", "This task's images could not be shown to you. Do not guess at what is in them.")


async def ask(context: RunContext) -> Reply:
    """Raises ModelError or OverBudget."""
    transcript, shrinks, without_history = context.transcript, 0, False
    await compaction.fit(context)
    while True:
        shown = await _images(context)
        try:
            reply = await _complete(context, shown)
            break
        except ModelError as error:
            log.warning("The model failed in run %d: %s", context.run.id, detail(context, error))
            if error.cause == "too_long" and shrinks < MOST_SHRINKS and await _shrink(context):
                shrinks += 1
            elif shown and error.cause in ("refused", "too_long", "unknown_model"):
                context.blind = True
                await context.keep(_BLIND)
            elif error.cause == "refused" and not without_history and await _history_is_suspect(context):
                without_history = True
                cut = transcript.cut  # it may lie within this run already
                transcript.apply(Cut(max(cut.since, (transcript.turn, 0)), cut.trimmed_before))
            else:
                raise
    if without_history:  # it is given up for good only now that this has helped
        await context.write(history.set_cut, context.run, transcript.cut)
    context.job.steps += 1
    return _redacted(context, reply)


def detail(context: RunContext, error: ModelError) -> str:
    """The provider's words, fit to store. They may quote the key, or be a whole web page."""
    words = context.services.secrets.redact(whole(str(error)))[:DETAIL_CHARS]
    offered = context.say("model.offered", names=", ".join(error.offered)) if error.offered else ""
    return f"{words} {offered}".strip()


async def _complete(context: RunContext, shown: dict[str, str]) -> Reply:
    job, profile, signals, run_id = context.job, context.profile, context.services.db.signals, context.run.id

    def on_text(delta: str, first: bool) -> None:
        if context.is_lead:
            signals.send(RunEvent(run_id, Text(delta, first)))

    await budget_checks.check(context)
    invested = max(time.monotonic() - job.began, job.steps * PATIENCE_PER_STEP)
    reply = await job.models.complete(
        context.model,
        context.transcript.request(context.system, shown),
        profile.schemas,
        on_text,
        lambda: context.record(Delayed("model")),
        patience=min(max(invested, LEAST_PATIENCE), MOST_PATIENCE),
        may_be_empty=answer.has_delivered(context),
    )
    return await budget_checks.count(context, reply)


async def _shrink(context: RunContext) -> bool:
    context.room = context.transcript.tokens * 2 // 3
    return await compaction.fit(context)


async def _history_is_suspect(context: RunContext) -> bool:
    """The request before this one was refused too, so what the provider objects to may be earlier."""
    if not (context.is_lead and context.transcript.turn):
        return False
    return await context.services.db.run(runs.last_was_left_out, context.run.conversation.id)


async def _images(context: RunContext) -> dict[str, str]:
    wanted = [] if context.blind else context.transcript.images()
    for path in wanted:
        if path not in context.images:
            with contextlib.suppress(WorkspaceError):  # the model still has its path, and view_image says why
                context.images[path] = await asyncio.to_thread(images.data_url, context.workspace, path)
    context.images = {path: url for path, url in context.images.items() if path in wanted}
    return context.images


def _redacted(context: RunContext, reply: Reply) -> Reply:
    """Signed reasoning that this changes is refused by its provider, and is then left out."""
    secrets, message = context.services.secrets, reply.message
    calls = [replace(call, arguments=secrets.redact_json(call.arguments)) for call in message.calls]
    text, replay = secrets.redact(message.text), secrets.redact_values(message.replay)
    return replace(reply, message=replace(message, text=text, calls=calls, replay=replay))
