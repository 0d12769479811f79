"""The /alerts command: lists what is firing in this room, or shows one alert with its payload."""

import re

from agent_core.common.translation import code_block
from agent_core.features.alerts import formatting, store
from bot.common.commands import Invocation

MAX_PAYLOAD_CHARS = 6_000


def show(call: Invocation) -> str:
    room_id = call.conversation.address.room_id
    if call.argument:
        number = re.fullmatch(r"#?([0-9]{1,15})", call.argument)
        if not (alert := number and store.in_room(call.tx, room_id, int(number[1]))):
            return call.say("alert.unknown")
        payload = store.payload(call.tx, alert.id)
        shown = payload if len(payload) <= MAX_PAYLOAD_CHARS else f"{payload[:MAX_PAYLOAD_CHARS]}…"
        return f"{formatting.format_alert(alert, call.texts, call.speaker.language)}\n{code_block(shown)}"
    if not (firing := store.firing_in(call.tx, room_id, formatting.MAX_ALERTS_PER_FILE)):
        return call.say("alert.none")
    heading = call.say(
        "alert.newest" if len(firing) == formatting.MAX_ALERTS_PER_FILE else "alert.list", count=len(firing)
    )
    formatting.post_list(call.tx, call.services.home, call.reply_to, heading, firing, call.texts)
    return ""
