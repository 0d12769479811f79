"""The /files command: lists the files that the bot has sent, or sends one again."""

import re
from datetime import datetime

from agent_core.outbox import outbox
from agent_core.runs import deliverables
from bot.common.commands import Invocation
from bot.common.texts import plain

MAX_LISTED_FILES = 30

_VERSIONED = re.compile(r"(.{1,255}?)[@ ]v?(\d{1,9})")


def files(call: Invocation) -> str:
    tx, address = call.tx, call.conversation.address
    if call.argument:
        found = deliverables.find(tx, address, call.argument)  # a name may end in a number itself
        if not found and (versioned := _VERSIONED.fullmatch(call.argument)):
            found = deliverables.find(tx, address, versioned[1], int(versioned[2]))
        if found:
            outbox.post(tx, call.reply_to, found.name, kind="file", snapshot=found.snapshot)
            return ""
    lines = []
    for file in reversed(deliverables.newest(tx, address, MAX_LISTED_FILES)):
        sent = datetime.fromtimestamp(file.created_at, call.zone)
        lines.append(f"{plain(file.name)}@{file.version} – {sent:%Y-%m-%d %H:%M}")
    if not lines:
        return call.say("files.none")
    return "\n".join([call.say("files.unknown" if call.argument else "files.listed"), *lines])
