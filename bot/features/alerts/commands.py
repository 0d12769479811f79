"""/alerts: what is firing in this room, or one alert with all that its sender said."""

import re

from agent_core.alerts import listing
from agent_core.store import alerts
from agent_core.wording import fenced
from bot.commands.invocation import Invocation

SHOWN_CHARS = 6_000


def show(call: Invocation) -> str:
    room_id = call.conversation.address.room_id
    if call.argument:
        number = re.fullmatch(r"#?([0-9]{1,15})", call.argument)
        if not (alert := number and alerts.in_room(call.tx, room_id, int(number[1]))):
            return call.say("alert.unknown")
        payload = alerts.payload(call.tx, alert.id)
        shown = payload if len(payload) <= SHOWN_CHARS else f"{payload[:SHOWN_CHARS]}…"
        return f"{listing.described(alert, call.texts, call.speaker.language)}\n{fenced(shown)}"
    if not (firing := alerts.firing_in(call.tx, room_id, listing.MOST_LISTED)):
        return call.say("alert.none")
    heading = call.say(
        "alert.newest" if len(firing) == listing.MOST_LISTED else "alert.list", count=len(firing)
    )
    listing.post(call.tx, call.overview.home, call.reply_to, heading, firing, call.texts)
    return ""
