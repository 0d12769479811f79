"""A stranger is referred to the admins, or has the one-time code. Nothing that they sent is stored."""

import functools
import logging

from agent_core.common.roles import Role
from agent_core.identity import people, rooms
from agent_core.outbox import button_actions, cards, outbox
from agent_core.policy import audit
from bot.inbound.access import Access
from bot.inbound.arrival import InboundContext
from channels.messages import Click, InboundMessage

log = logging.getLogger(__name__)

REFUSAL_INTERVAL_SECONDS = 3600.0
MAX_ADMIN_CARDS = 20  # in that interval, however many strangers there are


def handle(arrival: InboundContext, person_id: int, item: InboundMessage | Click, access: Access) -> None:
    tx, platform, user = arrival.tx, arrival.to.address.platform, item.author.id
    account, unclaimed = f"{platform}:{user}", access.unclaimed(tx)
    room_id = arrival.to.address.room_id
    arrival.mark_seen()  # or a repeat of it would be obeyed once they are admitted
    if unclaimed and item.place.private and isinstance(item, InboundMessage) and access.is_code(item.text):
        people.grant(tx, person_id, Role.admin)
        audit.record(tx, person_id, room_id, "pairing code", account, "done")
        arrival.reply(arrival.say("access.paired"))
        log.info("%s sent the one-time code, and is now an admin", account)
    elif people.record_refusal(tx, person_id, REFUSAL_INTERVAL_SECONDS):
        audit.record(tx, person_id, room_id, "message", account, "refused")
        setting = f"{platform.upper()}_ALLOWED_USERS"
        text = arrival.say("access.refused", account=account, user=user, setting=setting)
        arrival.reply(f"{text} {arrival.say('access.claim')}" if unclaimed else text)
        log.info(
            "Refused %s. To admit them, send /allow %s, or add %s to %s", account, account, user, setting
        )
        _tell_admins(arrival, people.get(tx, person_id), account, access)


def _tell_admins(
    arrival: InboundContext, stranger: people.PersonRecord, account: str, access: Access
) -> None:
    tx, matter = arrival.tx, f"stranger-{stranger.id}"
    if (
        stranger.barred
        or button_actions.is_available(tx, matter)
        or people.count_recently_refused(tx, REFUSAL_INTERVAL_SECONDS) > MAX_ADMIN_CARDS
    ):
        return
    for admin, reached in access.reachable(
        access.people_with_role(tx, Role.admin), arrival.to.address.platform
    ):
        say = functools.partial(arrival.texts, admin.language)
        to = outbox.Destination(rooms.private_address(tx, *reached), "", admin.language)
        commands = {say("access.allow"): f"/allow {account}", say("access.deny"): f"/role {account} none"}
        text = say("access.stranger", name=stranger.name, account=account)
        cards.show(tx, to, matter, text, commands, kind="notice")
