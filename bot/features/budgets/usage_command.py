"""/usage: the tokens and the money that were spent."""

from datetime import datetime

from agent_core.runs import usage
from bot.common.commands import Invocation
from bot.common.texts import plain
from bot.features.budgets import commands as budget_commands

USAGE_DAYS = 30


def show_usage(call: Invocation) -> str:
    """In a group, only what was used in that group."""
    tx, address = call.tx, call.conversation.address
    now = datetime.fromtimestamp(tx.now, call.zone)
    today, month = (
        now.replace(hour=0, minute=0, second=0, microsecond=0).timestamp(),
        tx.now - USAGE_DAYS * 86_400,
    )
    mine = {"person_id": call.speaker.id} | ({} if address.private else {"room_id": address.room_id})
    totals = {
        "run": usage.total(tx, run_id=usage.latest_run(tx, call.conversation.id)),
        "conversation": usage.total(tx, conversation_id=call.conversation.id),
        "you_today": usage.total(tx, since=today, **mine),
        "you_month": usage.total(tx, since=month, **mine),
        "chat_month": usage.total(tx, since=month, room_id=address.room_id),
    }
    lines = [
        f"{call.say(f'usage.{key}', days=USAGE_DAYS)} {_figures(call, total)}"
        for key, total in totals.items()
    ]
    if any(total.estimated for total in totals.values()):
        lines.append(call.say("usage.estimated"))
    return "\n".join(lines + budget_commands.remaining(call))


def _figures(call: Invocation, total: usage.UsageTotal) -> str:
    read, cached, written = (f"{n:,}" for n in (total.input_tokens, total.cached_tokens, total.output_tokens))
    tokens = call.say("usage.tokens", read=read, cached=cached, written=written)
    costs = [plain(f"{_amount(cost)} {currency}") for currency, cost in total.costs.items()]
    if total.unpriced_calls:
        costs.append(call.say("usage.partly_unknown" if costs else "usage.unknown"))
    return ("~" if total.estimated else "") + ", ".join([tokens, *costs])


def _amount(cost: float) -> str:
    """A tiny cost gets more digits, so that it does not look like none."""
    return f"{cost:.8f}".rstrip("0") if 1e-8 <= cost < 1e-4 else f"{cost:,.4f}"
