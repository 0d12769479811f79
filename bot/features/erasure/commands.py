"""The /erase command, with which an admin erases all data of one person."""

from agent_core.features.erasure import erasing
from agent_core.identity import people
from agent_core.outbox import button_actions, outbox
from agent_core.policy import freeze
from bot.common.commands import Invocation

CONFIRM = "confirm"


def erase(call: Invocation) -> str:
    """Say what would be erased and offer a button. Only the confirmed command erases anything."""
    tx, services, address = call.tx, call.services, call.conversation.address
    who, *rest = call.argument.split()
    if [word.lower() for word in rest] not in ([], [CONFIRM]):
        return call.say("command.usage", usage="/erase USER-ID")
    if (person := erasing.find_person(tx, services, who, address.platform)) is None:
        return call.say("erase.unknown")
    if freeze.is_on(tx):
        return call.refuse("freeze.refused")
    linked = services.authority.accounts(person.account)
    if people.get(tx, call.speaker.id).account in linked:  # else an admin could empty their own audit entries
        return call.refuse("erase.own")
    account = ":".join(person.account)
    if rest:
        erasing.erase(tx, services, person)
        call.audit("done", account)
        return call.say("erase.done", account=account)
    command = f"/erase {account} {CONFIRM}"
    extent = erasing.measure(tx, services, person)
    question = call.say(
        "erase.question",
        account=account,
        command=command,
        requests=extent.requests,
        private_chats=extent.private_chats,
    )
    [action] = button_actions.create_choice(tx, address.room_id, call.speaker.id, "command", [command])
    outbox.post(tx, call.reply_to, question, buttons=[(call.say("erase.button"), action)])
    return ""
