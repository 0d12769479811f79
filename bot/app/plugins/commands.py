"""Turns a plugin's command into a `ChatCommand`, which gets roles, /help and menus like any other."""

import functools
import inspect
import logging
import re
from importlib.metadata import EntryPoint

from agent_core.db.database import Transaction
from agent_core.identity import people
from agent_core.runs.runs import Speaker
from bot.app.features import FEATURES
from bot.app.plugins import InvalidPluginError
from bot.common.commands import ChatCommand, Invocation
from bot.plugins import CommandContext, PluginError, Requester, Role, SlashCommand
from channels.markdown import escape

log = logging.getLogger(__name__)

PLUGIN_TYPE = SlashCommand
NAME_PATTERN = re.compile("[a-z][a-z0-9_]{0,30}")  # every platform's menu accepts these

MAX_MENU_CHARS = 256  # Telegram's limit, which is the lowest
MAX_ANSWER_CHARS = 16_000


def reserved_names() -> set[str]:
    """Return the names of our commands, and of those that Telegram, Slack and the terminal handle."""
    return {"start", "chital", "attach", *(each.name for feature in FEATURES for each in feature.commands)}


def adapt(entry: EntryPoint, plugin: SlashCommand) -> ChatCommand:
    if inspect.iscoroutinefunction(plugin.function):
        raise InvalidPluginError("its function must not be async. Use a tool for work that waits")
    inspect.signature(plugin.function).bind("the context")  # raises TypeError if it takes anything else
    if not (plugin.description.strip() and _fits_menu(plugin.description) and _fits_menu(plugin.argument)):
        raise InvalidPluginError(
            f"its description, and its argument if any, must be one line of 1 to {MAX_MENU_CHARS} characters"
        )
    handler = functools.partial(_run, plugin)
    return ChatCommand(
        entry.name, handler, plugin.argument, Role(plugin.role), description=plugin.description
    )


def requester(tx: Transaction, speaker: Speaker) -> Requester:
    """Return the speaker as a plugin sees them."""
    return Requester(":".join(people.get(tx, speaker.id).account), speaker.name, speaker.role)


def _fits_menu(text: str) -> bool:
    return text.isprintable() and len(text) <= MAX_MENU_CHARS


def _run(plugin: SlashCommand, call: Invocation) -> str:
    context, outcome = CommandContext(requester(call.tx, call.speaker), call.argument), "failed"
    try:
        if not isinstance(answer := plugin.function(context), str):
            raise TypeError(f"The command returned {type(answer).__name__}, not str")
        outcome = "done"
    except PluginError as error:
        answer = str(error)
    except (Exception, SystemExit):
        log.exception("The plugin command /%s failed", call.name)
        return call.say("command.plugin_failed", name=call.name)
    finally:
        call.audit(outcome)
    # Redact first: once it is escaped as Markdown, a secret would not be recognised.
    text = call.services.secrets.redact(answer.encode(errors="replace").decode())
    shown = text if len(text) <= MAX_ANSWER_CHARS else f"{text[:MAX_ANSWER_CHARS]}…"
    return "\n".join(map(escape, shown.strip().splitlines()))
