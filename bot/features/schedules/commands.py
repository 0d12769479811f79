"""The /schedules and /timezone commands."""

import re

from agent_core.common import time_zones
from agent_core.features.schedules.service import (
    ACTIONS,
    ScheduleRefusedError,
    ScheduleService,
    format_local_time,
)
from agent_core.identity import people
from bot.common.commands import Invocation

MAX_SCHEDULES_WITH_BUTTONS = 5  # more than this are listed in one message

_ARGUMENT = re.compile(rf"(?:({'|'.join(ACTIONS)})\s+)?#?(\d{{1,9}})", re.IGNORECASE)


def manage(call: Invocation) -> str:
    """List the schedules, show one, or apply an action to one."""
    service = ScheduleService(
        call.tx, call.conversation.address, call.speaker, call.texts, call.services.timezone
    )
    try:
        if not call.argument:
            shown = service.visible()
        elif not (given := _ARGUMENT.fullmatch(call.argument)):
            return call.say("schedule.how")
        elif given[1]:
            answer = service.apply_action(given[1].lower(), int(given[2]))
            call.audit("done")
            return answer
        else:
            shown = [service.find(int(given[2]))]
    except ScheduleRefusedError as refusal:
        call.audit("refused")
        return str(refusal)
    if len(shown) > MAX_SCHEDULES_WITH_BUTTONS:
        return "\n\n".join([*map(service.describe, shown), call.say("schedule.how")])
    for schedule in shown:
        service.show(schedule, call.reply_to)
    return "" if shown else call.say("schedule.none")


def timezone(call: Invocation) -> str:
    """Show or set the speaker's time zone."""
    zone = time_zones.find_by_name(call.argument) if call.argument else call.zone
    if zone is None:
        return call.say("timezone.unknown", name=call.argument)
    if call.argument:
        people.set_timezone(call.tx, call.speaker.id, str(zone))
    return call.say(
        "timezone.set" if call.argument else "timezone.is",
        zone=zone,
        now=format_local_time(call.tx.now, zone),
    )
