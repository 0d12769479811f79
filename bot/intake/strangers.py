"""A stranger is told how to get in, or has brought the one-time code. Nothing that they sent is stored."""

import logging

from agent_core.roles import Role
from agent_core.store import people
from bot.access import Access
from bot.intake.arrival import Arrival
from channels.messages import Click, Message

log = logging.getLogger(__name__)

REFUSAL_INTERVAL = 3600.0


def meet(arrival: Arrival, person_id: int, item: Message | Click, access: Access) -> None:
    tx, platform, user = arrival.tx, arrival.to.address.platform, item.author.id
    account, unclaimed = f"{platform}:{user}", access.unclaimed(tx)
    arrival.mark_seen()  # or a repeat of it would be obeyed once they are admitted
    if unclaimed and item.place.private and isinstance(item, Message) and access.is_code(item.text):
        people.grant(tx, person_id, Role.admin)
        arrival.reply(arrival.say("access.paired"))
        log.info("%s sent the one-time code, and is now an admin", account)
    elif people.note_refusal(tx, person_id, REFUSAL_INTERVAL):
        setting = f"{platform.upper()}_ALLOWED_USERS"
        text = arrival.say("access.refused", account=account, user=user, setting=setting)
        arrival.reply(f"{text} {arrival.say('access.claim')}" if unclaimed else text)
        log.info("Refused %s. To admit them, add %s to %s", account, user, setting)
