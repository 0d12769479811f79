"""Finds out whether a conversation holds anything private.

It reads what is stored, and not what the model is shown. So the answer covers sub-agents, and stays the same
after compaction or a restart. A tool or a note that is not named here counts as private.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, Select, or_, select

from agent_core.agent import side_run_context
from agent_core.common.workspace import UPLOADS_DIR, WorkspaceError
from agent_core.db.database import Transaction
from agent_core.db.tables import inbox, journal, messages, runs
from agent_core.runs.runs import Run, RunKind, of_kind
from agent_core.tools.services import Services

_SHELL_TOOLS = frozenset(("bash", "python"))
# These bring nothing private into a conversation. They can only show what it holds already.
_PUBLIC_TOOLS = frozenset(
    (
        *("web_search", "web_fetch", "task", "write_todos", "ask_clarification", "present_files"),
        *("read_file", "write_file", "str_replace", "view_image", "find_skill", "save_skill"),
        *("generate_image", "generate_video", "mcp_search", "schedule"),
    )
)


def linked_conversations(tx: Transaction, run: Run) -> set[str]:
    """Return the run's conversation, and each that has exchanged data with it.

    A schedule reads one conversation's history and works in another's folder, so data passes both ways.
    """
    found, pairs = {run.conversation.id, run.folder}, select(runs.c.conversation_id, runs.c.folder).distinct()
    while True:
        touching = pairs.where(
            runs.c.folder != runs.c.conversation_id,
            runs.c.conversation_id.in_(found) | runs.c.folder.in_(found),
        )
        if not (more := {one for pair in tx.execute(touching) for one in pair} - found):
            return found
        found |= more


def is_held(tx: Transaction, services: Services, conversations: Collection[str]) -> bool:
    """Return whether anything private has entered these conversations or their folders."""
    here, sandbox = runs.c.conversation_id.in_(conversations), services.sandbox
    tools = set(tx.execute(select(journal.c.tool).join(runs).where(here).distinct()).scalars())
    sealed = sandbox is None or (sandbox.isolated and not sandbox.allowed_hosts)
    if tools - _PUBLIC_TOOLS - (_SHELL_TOOLS if sealed else set()):
        return True
    # A file is in the folder before its message is read, and stays there if that message is stopped.
    # A command may have moved it since.
    stopped = select(runs.c.id).where(here, runs.c.stop_asked | (runs.c.outcome == "stopped"))
    # When a person is erased, other people's turns may still repeat what that person brought.
    has_messages = select(messages.c.id).where(messages.c.run_id == runs.c.id).exists()
    erased = select(runs.c.id).where(here, runs.c.hidden, ~has_messages)
    unread = tx.execute(
        select(inbox.c.piece, inbox.c.wanted).join(runs).where(here, of_kind(RunKind.REQUEST))
    )
    return (
        any(row.wanted or (row.piece and row.piece["notes"]) for row in unread)
        or _exists(tx, select(messages.c.id).join(runs).where(here, _is_private_message()))
        or _exists(tx, erased)
        or (bool(tools & _SHELL_TOOLS) and _exists(tx, stopped))
        or any(_has_uploads(services, conversation) for conversation in conversations)
        or ("schedule" in tools and _has_read_schedules(tx, conversations))
    )


def private_hosts_read(tx: Transaction, conversations: Collection[str]) -> set[str]:
    """Return the hosts on private networks whose pages these conversations have read."""
    host = messages.c.details["private_host"].as_string()
    query = select(host).select_from(messages.join(runs)).where(runs.c.conversation_id.in_(conversations))
    return set(tx.execute(query.where(messages.c.role == "tool", host.is_not(None))).scalars())


def arguments_of_calls(
    tx: Transaction, conversations: Collection[str], tool: str
) -> list[tuple[int, dict[str, Any]]]:
    """Return the arguments of each call to a tool, with the id of the message that made it."""
    query = select(messages.c.id, messages.c.details).join(runs)
    rows = tx.execute(
        query.where(
            runs.c.conversation_id.in_(conversations),
            messages.c.role == "assistant",
            messages.c.details["calls"].as_string().contains(f'"{tool}"'),
        )
    )
    return [
        (row.id, json.loads(call["arguments"]))
        for row in rows
        for call in row.details["calls"]
        if call["name"] == tool
    ]


def _is_private_message() -> ColumnElement[bool]:
    """Select the messages that came with facts, files, quotes, an alert or the result of /run."""
    facts, preface = (messages.c.details[name].as_string() for name in ("facts", "preface"))
    # The first line only says who spoke. A schedule's note and a skill's note are our own words.
    only_names_a_skill = preface.contains("\n[This asks for the skill ") & ~preface.like("%\n%\n%")
    has_notes = preface.contains("\n") & ~of_kind(RunKind.SCHEDULE) & ~only_names_a_skill
    return or_(
        (messages.c.role == "user") & (facts.is_not(None) | has_notes),
        (messages.c.role == "note") & messages.c.text.startswith(side_run_context.HEADING),
    )


def _has_uploads(services: Services, conversation_id: str) -> bool:
    with suppress(WorkspaceError):  # it has no folder yet
        return any(services.home.workspace(conversation_id).listing(UPLOADS_DIR))
    return False


def _has_read_schedules(tx: Transaction, conversations: Collection[str]) -> bool:
    """Return whether the model was shown schedules, which other conversations may have written."""
    calls = arguments_of_calls(tx, conversations, "schedule")
    return any(arguments.get("action") != "add" for _, arguments in calls)


def _exists(tx: Transaction, query: Select[Any]) -> bool:
    return tx.execute(query.limit(1)).first() is not None
