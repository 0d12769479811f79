"""Commands about long-term memory. Each sees what a run in the same place would see."""

import re

from agent_core.roles import Role
from agent_core.store import facts
from bot.commands.invocation import Invocation
from bot.texts import plain

LISTED = 50


def listing(call: Invocation) -> str:
    scope = _scope(call)
    if found := facts.containing(call.tx, scope, call.argument):
        return _listed(call, f"memory.{scope.kind}", found)
    return call.say("memory.no_match" if call.argument else "memory.none")


def remember(call: Invocation) -> str:
    try:
        return call.say("memory.stored", id=facts.add(call.tx, _scope(call), call.argument, call.speaker.id))
    except facts.FactRefused as refusal:
        return call.say(f"memory.{refusal.reason}", longest=f"{facts.LONGEST:,}", most=f"{facts.MOST:,}")


def forget(call: Invocation) -> str:
    scope = _scope(call)
    if call.argument.lower() == "all":
        if scope.kind == "room" and call.speaker.role < Role.admin:
            return call.say("memory.all_needs_admin")
        return call.say("memory.all_forgotten", count=facts.delete_all(call.tx, scope))
    if number := re.fullmatch(r"#?(\d{1,9})", call.argument):
        fact_id = int(number[1])
    elif len(found := facts.containing(call.tx, scope, call.argument)) > 1:
        return _listed(call, "memory.several", found)
    else:
        fact_id = found[0].id if found else 0
    fact = facts.delete(call.tx, scope, fact_id)
    return call.say("memory.forgotten", content=fact.content) if fact else call.say("memory.no_match")


def _scope(call: Invocation) -> facts.Scope:
    return facts.Scope.of(call.conversation.address, call.speaker.id)


def _listed(call: Invocation, heading: str, found: list[facts.Fact]) -> str:
    lines = [call.say(heading), *(f"#{fact.id} {plain(fact.content)}" for fact in reversed(found[:LISTED]))]
    if len(found) > LISTED:
        lines.append(call.say("memory.more", count=len(found) - LISTED))
    return "\n".join(lines)
