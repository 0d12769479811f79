"""Chat commands. One table drives dispatch, /help and each platform's menu. None needs the model."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from agent_core.roles import Role
from bot.commands import (
    alerts,
    approvals,
    audit,
    budgets,
    conversation,
    memory,
    records,
    runbooks,
    schedules,
    skills,
    team,
    tokens,
)
from bot.commands.invocation import Invocation, Overview
from bot.texts import Texts
from channels.messages import Command

__all__ = ["Invocation", "Overview", "dispatch", "is_built_in", "menu", "parse"]

_COMMAND = re.compile(r"/([a-z0-9_]{1,32})(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Entry:
    handler: Callable[[Invocation], str]  # returns the answer, as Markdown
    argument: str = ""  # as /help shows it; in brackets if it may be left out
    role: Role = Role.viewer  # the least that may use it
    in_groups: Role = Role.viewer  # the same, where it changes what others share


def _help(call: Invocation) -> str:
    lines = (f"{_usage(name)} – {call.say(f'menu.{name}')}" for name in TABLE)
    hint = f"help.{call.conversation.address.platform}"  # how commands are typed there
    paragraphs = [
        call.say("command.help"),
        "\n".join(lines),
        call.say(hint) if hint in call.texts.catalogue else "",
    ]
    return "\n\n".join(paragraphs).strip()


TABLE = {
    "new": Entry(conversation.new, in_groups=Role.member),
    "status": Entry(conversation.status),
    "stop": Entry(conversation.stop),
    "models": Entry(conversation.models),
    "model": Entry(conversation.model, "[NAME]", in_groups=Role.member),
    "memory": Entry(memory.listing, "[PAGE|TEXT|export|on|off]"),
    "remember": Entry(memory.remember, "TEXT"),
    "forget": Entry(memory.forget, "ID|TEXT|all"),
    "skills": Entry(skills.manage, "[PAGE|TEXT]"),
    "schedules": Entry(schedules.manage, "[ACTION] [ID]"),
    "timezone": Entry(schedules.timezone, "[ZONE]"),
    "compact": Entry(conversation.compact, in_groups=Role.member),
    "files": Entry(records.files, "[NAME@VERSION]"),
    "usage": Entry(records.spending),
    "run": Entry(runbooks.run, "[NAME KEY=VALUE...]"),
    "approve": Entry(approvals.decide, "[ID]"),
    "deny": Entry(approvals.decide, "[ID]"),
    "allow": Entry(team.allow, "USER-ID|here", Role.admin),
    "role": Entry(team.role, "[USER-ID ROLE]", Role.admin),
    "freeze": Entry(team.switch_freeze, "on|off", Role.operator),
    "alerts": Entry(alerts.show, "[ID]"),
    "audit": Entry(audit.show, "[all|ID]"),
    "extend": Entry(budgets.extend, "ID", Role.admin),
    "token": Entry(tokens.manage, "[DIGEST|revoke ID]", Role.admin),
    "whoami": Entry(conversation.whoami),
    "help": Entry(_help),
}


def parse(text: str) -> tuple[str, str] | None:
    """A command's name and argument. A path such as /var/log is not a command."""
    match = _COMMAND.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def is_built_in(name: str) -> bool:
    return name in TABLE or name == "start"


def dispatch(call: Invocation) -> str:
    entry = TABLE.get("help" if call.name == "start" else call.name)  # Telegram sends /start on first contact
    if entry is None:
        return call.say("command.unknown", name=call.name)
    least = entry.role if call.conversation.address.private else max(entry.role, entry.in_groups)
    if call.speaker.role < least:
        return call.refuse("command.needs_role", name=call.name, role=least.name, has=call.speaker.role.name)
    if entry.argument and not entry.argument.startswith("[") and not call.argument:
        return call.say("command.usage", usage=_usage(call.name))
    return entry.handler(call)


def menu(texts: Texts) -> list[Command]:
    return [Command(name, texts.catalogue[f"menu.{name}"], entry.argument) for name, entry in TABLE.items()]


def _usage(name: str) -> str:
    return f"/{name} {TABLE[name].argument}".strip()
