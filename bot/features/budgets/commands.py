"""/extend, which the button on a spent budget's card stands for, and what /usage says of budgets."""

import re

from agent_core.features.budgets.settings import Budget, Budgets
from agent_core.features.budgets.spending import BudgetSpending
from agent_core.features.budgets.tracker import BudgetTracker, ExtensionRefusedError, format_amount
from agent_core.identity import people
from agent_core.policy import audit
from bot.common.commands import Invocation

_NUMBER = re.compile(r"#?([0-9]{1,9})")


def extend(call: Invocation) -> str:
    if not (given := _NUMBER.fullmatch(call.argument)):
        return call.say("command.usage", usage="/extend ID")
    number = int(given[1])
    try:
        run, budget, told = _tracker(call).extend(number, call.speaker)
    except ExtensionRefusedError as refusal:
        return call.say(f"extension.{refusal.reason}", id=number)
    what = f"#{number} {budget.scope} +{format_amount(budget.amount, budget)}"
    if budget.scope != "chat_per_day":
        what += f" for {':'.join(people.get(call.tx, run.speaker.id).account)}"
    # In the room that it concerns, wherever the button was pressed.
    audit.record(call.tx, call.speaker.id, run.conversation.address.room_id, "/extend", what, "done")
    return "" if call.conversation.address.room_id in told else call.say("extension.done", id=number)


def remaining(call: Invocation) -> list[str]:
    return [_left(call, budget) for budget in call.services.sections[Budgets].each]


def _left(call: Invocation, budget: Budget) -> str:
    address, tracker = call.conversation.address, _tracker(call)
    if budget.scope == "run":
        return call.say("left.run", limit=format_amount(budget.amount, budget))
    if budget.scope == "person_per_day" and not address.private:  # it would show what they spent elsewhere
        return call.say("left.ask_privately")
    gauge = tracker.daily(budget, call.speaker.id, address.room_id)
    left, limit = format_amount(max(gauge.limit - gauge.used, 0), budget), format_amount(gauge.limit, budget)
    return call.say(
        f"left.{budget.scope}", left=left, limit=limit, resets=tracker.resets(gauge, call.speaker)
    )


def _tracker(call: Invocation) -> BudgetTracker:
    return call.services.parts[BudgetSpending].tracker(call.tx)
