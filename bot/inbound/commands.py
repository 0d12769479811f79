"""Chat commands. One table drives dispatch, /help and each platform's menu. None needs the model."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from agent_core.common.roles import Role
from bot.common.commands import Invocation, Overview
from bot.common.texts import Texts
from bot.features.alerts import commands as alert_commands
from bot.features.approvals import commands as approval_commands
from bot.features.audit import commands as audit_commands
from bot.features.budgets import commands as budget_commands
from bot.features.conversation import commands as conversation_commands
from bot.features.conversation import files_command
from bot.features.memory import commands as memory_commands
from bot.features.runbooks import commands as runbook_commands
from bot.features.schedules import commands as schedule_commands
from bot.features.skills import commands as skill_commands
from bot.features.team import commands as team_commands
from bot.features.team import token_command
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
    "new": Entry(conversation_commands.new, in_groups=Role.member),
    "status": Entry(conversation_commands.status),
    "stop": Entry(conversation_commands.stop),
    "models": Entry(conversation_commands.models),
    "model": Entry(conversation_commands.model, "[NAME]", in_groups=Role.member),
    "memory": Entry(memory_commands.listing, "[PAGE|TEXT|export|on|off]"),
    "remember": Entry(memory_commands.remember, "TEXT"),
    "forget": Entry(memory_commands.forget, "ID|TEXT|all"),
    "skills": Entry(skill_commands.manage, "[PAGE|TEXT]"),
    "schedules": Entry(schedule_commands.manage, "[ACTION] [ID]"),
    "timezone": Entry(schedule_commands.timezone, "[ZONE]"),
    "compact": Entry(conversation_commands.compact, in_groups=Role.member),
    "files": Entry(files_command.files, "[NAME@VERSION]"),
    "usage": Entry(files_command.spending),
    "run": Entry(runbook_commands.run, "[NAME KEY=VALUE...]"),
    "approve": Entry(approval_commands.decide, "[ID]"),
    "deny": Entry(approval_commands.decide, "[ID]"),
    "allow": Entry(team_commands.allow, "USER-ID|here", Role.admin),
    "role": Entry(team_commands.role, "[USER-ID ROLE]", Role.admin),
    "freeze": Entry(team_commands.switch_freeze, "on|off", Role.operator),
    "alerts": Entry(alert_commands.show, "[ID]"),
    "audit": Entry(audit_commands.show, "[all|ID]"),
    "extend": Entry(budget_commands.extend, "ID", Role.admin),
    "token": Entry(token_command.manage, "[DIGEST|revoke ID]", Role.admin),
    "whoami": Entry(conversation_commands.whoami),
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
