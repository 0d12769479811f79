"""/alerts: what is firing in this room, or one alert with all that its sender said."""

import re

from agent_core.common.translation import fenced
from agent_core.features.alerts import formatting, store
from bot.common.commands import Invocation

SHOWN_CHARS = 6_000


def show(call: Invocation) -> str:
    room_id = call.conversation.address.room_id
    if call.argument:
        number = re.fullmatch(r"#?([0-9]{1,15})", call.argument)
        if not (alert := number and store.in_room(call.tx, room_id, int(number[1]))):
            return call.say("alert.unknown")
        payload = store.payload(call.tx, alert.id)
        shown = payload if len(payload) <= SHOWN_CHARS else f"{payload[:SHOWN_CHARS]}…"
        return f"{formatting.described(alert, call.texts, call.speaker.language)}\n{fenced(shown)}"
    if not (firing := store.firing_in(call.tx, room_id, formatting.MOST_LISTED)):
        return call.say("alert.none")
    heading = call.say(
        "alert.newest" if len(firing) == formatting.MOST_LISTED else "alert.list", count=len(firing)
    )
    formatting.post(call.tx, call.services.home, call.reply_to, heading, firing, call.texts)
    return ""
