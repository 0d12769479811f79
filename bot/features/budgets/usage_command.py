"""The /usage command: shows the tokens and money that were spent, and what is left of each budget."""

from datetime import datetime

from agent_core.features.budgets.settings import Budget, Budgets
from agent_core.features.budgets.tracker import BudgetTracker, format_amount
from agent_core.runs import usage
from bot.common.commands import Invocation
from bot.common.texts import plain

USAGE_DAYS = 30


def show_usage(call: Invocation) -> str:
    """Show the totals. In a group, they include only what was used in that group."""
    tx, address = call.tx, call.conversation.address
    now = datetime.fromtimestamp(tx.now, call.zone)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    month = tx.now - USAGE_DAYS * 86_400
    mine = {"person_id": call.speaker.id} | ({} if address.private else {"room_id": address.room_id})
    totals = {
        "run": usage.total(tx, run_id=usage.latest_run(tx, call.conversation.id)),
        "conversation": usage.total(tx, conversation_id=call.conversation.id),
        "you_today": usage.total(tx, since=today, **mine),
        "you_month": usage.total(tx, since=month, **mine),
        "chat_month": usage.total(tx, since=month, room_id=address.room_id),
    }
    lines = [
        f"{call.say(f'usage.{key}', days=USAGE_DAYS)} {_format_total(call, total)}"
        for key, total in totals.items()
    ]
    if any(total.estimated for total in totals.values()):
        lines.append(call.say("usage.estimated"))
    return "\n".join(lines + [_remaining(call, budget) for budget in call.services.sections[Budgets].each])


def _remaining(call: Invocation, budget: Budget) -> str:
    address, tracker = call.conversation.address, call.services.parts[BudgetTracker]
    if budget.scope == "run":
        return call.say("left.run", limit=format_amount(budget.amount, budget))
    if budget.scope == "person_per_day" and not address.private:  # it would show what they spent elsewhere
        return call.say("left.ask_privately")
    status = tracker.daily_status(call.tx, budget, call.speaker.id, address.room_id)
    left = format_amount(max(status.limit - status.used, 0), budget)
    limit, resets = format_amount(status.limit, budget), tracker.format_reset_time(status, call.speaker)
    return call.say(f"left.{budget.scope}", left=left, limit=limit, resets=resets)


def _format_total(call: Invocation, total: usage.UsageTotal) -> str:
    read, cached, written = (f"{n:,}" for n in (total.input_tokens, total.cached_tokens, total.output_tokens))
    tokens = call.say("usage.tokens", read=read, cached=cached, written=written)
    costs = [plain(f"{_format_cost(cost)} {currency}") for currency, cost in total.costs.items()]
    if total.unpriced_calls:
        costs.append(call.say("usage.partly_unknown" if costs else "usage.unknown"))
    return ("~" if total.estimated else "") + ", ".join([tokens, *costs])


def _format_cost(cost: float) -> str:
    """Give a tiny cost more digits, so that it does not look like zero."""
    return f"{cost:.8f}".rstrip("0") if 1e-8 <= cost < 1e-4 else f"{cost:,.4f}"
