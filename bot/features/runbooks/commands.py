"""/run, which the buttons of a proposal and of a runbook that was cut off stand for too."""

import json
from dataclasses import replace

from agent_core.common.messages import Message, ModelToolCall
from agent_core.common.roles import Role
from agent_core.common.translation import code_block
from agent_core.features.approvals.service import MAX_SHOWN_CHARS
from agent_core.features.runbooks import invocation
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.features.runbooks.settings import Runbooks, Unfit
from agent_core.identity import rooms
from agent_core.outbox import button_actions, cards
from agent_core.policy import freeze
from agent_core.policy.rules import Permissions
from agent_core.policy.settings import Policy
from agent_core.runs import approvals, history, runs
from agent_core.runs.runs import RunKind
from bot.common.commands import Invocation
from bot.common.texts import plain

MAX_UNFINISHED_RUNS = 10  # of one person in one room


def run(call: Invocation) -> str:
    if not call.argument:
        return _listing(call)
    if call.argument.startswith(f"{invocation.SKIP_FLAG} "):
        return _skip(call, call.argument.removeprefix(invocation.SKIP_FLAG).strip())
    books, name = call.services.sections[Runbooks], call.argument.split()[0].lower()
    if name not in books:
        return f"{call.say('runbook.unknown', name=name[:64])}\n\n{_listing(call)}"
    if why := invocation.refusal_reason(books[name], call.services.sections[Policy], _standing(call)):
        return call.refuse(why.key, **why.values)
    try:
        _queue(call, RunbookInvocation.checked(books, *invocation.parse(call.argument)))
    except Unfit as unfit:
        return call.say(unfit.key, **unfit.values)
    return ""


def _standing(call: Invocation) -> Permissions:
    room = rooms.get(call.tx, call.conversation.address.room_id)
    return Permissions(call.speaker.role, room.names, freeze.is_on(call.tx))


def _listing(call: Invocation) -> str:
    sections, standing = call.services.sections, _standing(call)
    entries = [
        f"{plain(book.description or book.name)}{call.say('runbook.read_only') * book.read_only}\n"
        + code_block(f"/run {book.usage}")
        for book in sections[Runbooks].values()
        if not invocation.refusal_reason(book, sections[Policy], standing)
    ]
    return "\n\n".join(entries) or call.say("runbook.none_for_you" if sections[Runbooks] else "runbook.none")


def _queue(call: Invocation, order: RunbookInvocation) -> None:
    """Raises Unfit."""
    tx, address = call.tx, call.conversation.address
    if len(order.act.shown) > MAX_SHOWN_CHARS:
        raise Unfit("too_long", key=order.book.name, limit=f"{MAX_SHOWN_CHARS:,}")
    stored = ModelToolCall(
        "run", invocation.TOOL_NAME, json.dumps({"name": order.book.name, "parameters": order.values})
    )
    here = [
        run for run in runs.unfinished_anywhere(tx) if run.conversation.address.room_id == address.room_id
    ]
    if twin := next((run for run in here if _asks_for(call, run, stored, order)), None):
        raise Unfit("under_way", what=order.words, name=twin.speaker.name)
    if (
        sum(run.kind == RunKind.RUNBOOK and run.speaker.id == call.speaker.id for run in here)
        >= MAX_UNFINISHED_RUNS
    ):
        raise Unfit("too_many", count=MAX_UNFINISHED_RUNS)
    reply_to = call.message.id
    if call.message.threadless_command:  # it has no thread, and only its sender would see a reply to it
        address, reply_to = replace(address, thread=""), ""
    cards.close(tx, invocation.card_topic(address.room_id, order.words))
    run_id = runs.create(tx, rooms.side_conversation(tx, address), call.speaker, reply_to, RunKind.RUNBOOK)
    history.append(tx, run_id, Message("assistant", "", calls=[stored]))


def _asks_for(call: Invocation, run: runs.Run, stored: ModelToolCall, order: RunbookInvocation) -> bool:
    if run.kind == RunKind.RUNBOOK:
        return history.of_run(call.tx, run.id)[0].calls == [stored]
    waiting = (approval for approval in approvals.of_run(call.tx, run.id) if not approval.heeded)
    return any(
        (approval.tool, approval.shown) == (invocation.TOOL_NAME, order.act.shown) for approval in waiting
    )


def _skip(call: Invocation, words: str) -> str:
    name = words.partition(" ")[0]
    book = call.services.sections[Runbooks].get(name)  # it may be gone since
    if call.speaker.role < (least := book.role if book else Role.member):
        return call.refuse("runbook.needs_role", name=name, role=least.name, has=call.speaker.role.name)
    if not button_actions.is_available(
        call.tx, matter := invocation.card_topic(call.conversation.address.room_id, words)
    ):
        return call.say("runbook.nothing_to_skip")
    call.audit("done")
    text = call.say("runbook.skipped", what=words, name=call.speaker.name)
    return "" if cards.close(call.tx, matter, text) else text
