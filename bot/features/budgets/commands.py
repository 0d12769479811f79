"""The /extend command, which the button on a spent budget's card also sends."""

import re

from agent_core.features.budgets.tracker import BudgetTracker, ExtensionRefusedError, format_amount
from agent_core.identity import people
from agent_core.policy import audit
from bot.common.commands import Invocation

_NUMBER = re.compile(r"#?([0-9]{1,9})")


def extend(call: Invocation) -> str:
    if not (given := _NUMBER.fullmatch(call.argument)):
        return call.say("command.usage", usage="/extend ID")
    stop_id = int(given[1])
    try:
        run, budget, notified_rooms = call.services.parts[BudgetTracker].extend(
            call.tx, stop_id, call.speaker
        )
    except ExtensionRefusedError as refusal:
        return call.say(f"extension.{refusal.reason}", id=stop_id)
    what = f"#{stop_id} {budget.scope} +{format_amount(budget.amount, budget)}"
    if budget.scope != "chat_per_day":
        what += f" for {':'.join(people.get(call.tx, run.speaker.id).account)}"
    # It is recorded in the run's room, wherever the button was pressed.
    audit.record(call.tx, call.speaker.id, run.conversation.address.room_id, "/extend", what, "done")
    return (
        "" if call.conversation.address.room_id in notified_rooms else call.say("extension.done", id=stop_id)
    )
