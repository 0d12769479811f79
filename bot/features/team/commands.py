"""The /allow, /role and /freeze commands, which set who may do what. Each takes effect at once."""

import re

from agent_core.common.roles import Role
from agent_core.identity import people, rooms
from agent_core.identity.people import Account
from agent_core.outbox import cards, outbox
from agent_core.policy import freeze
from agent_core.runs import runs, submission
from agent_core.tools.interfaces import Hooks
from bot.common.commands import Invocation
from channels.platforms import PLATFORMS

HERE = "here"
ROLES: dict[str, Role | None] = {**Role.__members__, "none": None}


def allow(call: Invocation) -> str:
    """Give a person or this group a role. If none is named it is member, and a person keeps a higher one."""
    who, _, role = call.argument.partition(" ")
    return _assign_role(call, who, role.strip() or "member", raising_only=not role.strip())


def role(call: Invocation) -> str:
    """Set a person's role, or list the operators and admins if nobody is named."""
    if not call.argument:
        staff = call.services.authority.people_with_role(call.tx, Role.operator)
        return "\n".join(_describe(call, person) for person in staff)
    who, _, role = call.argument.rpartition(" ")
    return _assign_role(call, who.strip(), role)


def switch_freeze(call: Invocation) -> str:
    """Turn the freeze on or off. An admin may lift any freeze, and an operator only their own."""
    tx, word = call.tx, call.argument.lower()
    frozen_by = freeze.frozen_by(tx)
    if word not in ("on", "off"):
        return call.say("command.usage", usage="/freeze on|off")
    if word == "off" and frozen_by not in (None, call.speaker.id) and call.speaker.role < Role.admin:
        return call.refuse("freeze.not_yours")
    if word == "off":
        freeze.turn_off(tx)
    elif frozen_by is None or call.speaker.role >= Role.admin:
        freeze.turn_on(tx, call.speaker.id)
    call.audit("done")
    return call.say("freeze.on" if word == "on" else "freeze.off")


def _assign_role(call: Invocation, who: str, name: str, *, raising_only: bool = False) -> str:
    if name.lower() not in ROLES or not who:
        return call.say("role.how")
    role = ROLES[name.lower()]
    if who.lower() == HERE:
        return _set_group_role(call, role)
    tx, authority = call.tx, call.services.authority
    if (account := _parse_account(call, who)) is None:
        return call.say("role.no_account", platforms=", ".join(PLATFORMS))
    stored = authority.accounts(account)[0]
    known, person = people.find(tx, stored), people.get_or_create(tx, stored, stored[1], "")
    old_role = authority.role(person)
    if not (raising_only and old_role and role and old_role >= role):
        if authority.is_fixed_admin(stored) or person.id == call.speaker.id:  # so one admin always remains
            return call.refuse("role.own" if person.id == call.speaker.id else "role.fixed")
        people.grant(tx, person.id, role)
        call.audit("done", f"{':'.join(account)} {old_role.name if old_role else 'none'} -> {name.lower()}")
        _stop_unauthorized_work(call)
        if role and not old_role:
            to = outbox.Destination(rooms.private_address(tx, *account), "", person.language)
            outbox.post(tx, to, call.texts(person.language, "access.admitted", role=role.name), kind="notice")
    answer = _describe(call, people.get(tx, person.id)) + ("" if known else f"\n{call.say('role.unseen')}")
    notified_rooms = cards.close(tx, f"stranger-{person.id}", answer)
    return "" if call.conversation.address.room_id in notified_rooms else answer


def _set_group_role(call: Invocation, role: Role | None) -> str:
    address = call.conversation.address
    if address.private or (role and role > Role.member):  # else any inviter could create approvers
        return call.say("role.group_how")
    rooms.set_default_role(call.tx, address.room_id, role)
    call.audit("done", f"{HERE} -> {role.name if role else 'none'}")
    _stop_unauthorized_work(call)
    return call.say("role.group", role=role.name) if role else call.say("role.group_closed")


def _parse_account(call: Invocation, typed: str) -> Account | None:
    named, _, user_id = typed.rpartition(":")
    platform = (named or call.conversation.address.platform).lower()
    fits = platform in PLATFORMS and re.fullmatch(PLATFORMS[platform].user_id, user_id)
    return (platform, user_id) if fits else None


def _describe(call: Invocation, person: people.PersonRecord) -> str:
    role, account = call.services.authority.role(person), ":".join(person.account)
    return call.say("role.has", name=person.name, account=account, role=role.name if role else "none")


def _stop_unauthorized_work(call: Invocation) -> None:
    """Stop the work of people who have just lost access. The executor enforces smaller demotions."""
    tx, authority = call.tx, call.services.authority
    for run in runs.unfinished_anywhere(tx):
        if not run.stop_asked and not authority.role_of(tx, run.speaker.id, run.conversation.address.room_id):
            submission.stop(
                tx, run, call.texts(run.speaker.language, "access.run_stopped", name=run.speaker.name)
            )
    for hooks in call.services.parts.all(Hooks):
        hooks.after_roles_change(tx)
