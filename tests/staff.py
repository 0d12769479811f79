"""A team on the stage: two operators and a viewer, beside the admin and the members."""

from tests.agent_core.agent.team import configure
from tests.stage import ADMIN, GROUP

OLGA, OMAR, VERA = 21, 22, 31
ROLES = {OLGA: "operator", OMAR: "operator", VERA: "viewer"}


def rules(stage, *given, **config):
    configure(stage, {**config, "policy": {"rules": given, **config.get("policy", {})}})


async def appoint(stage, roles=ROLES):
    for user, role in roles.items():
        stage.telegram.say(ADMIN, f"/role {user} {role}")
    await quiet(stage)


async def quiet(stage):
    """Like `Stage.settled`, but a run may be waiting for approval."""
    work = "SELECT 1 FROM runs WHERE state IN ('queued', 'running') AND parent_id IS NULL"
    unsent = "SELECT 1 FROM outbox WHERE state = 'pending'"
    await stage.until(lambda: not stage.telegram.pending and not stage.rows(f"{work} UNION {unsent}"))


async def says(stage, user, text, chat=None):
    """Returns what the bot adds to the chat, which is by default the user's own."""
    message = stage.telegram.say(chat or user, f"@chital_bot {text}" if chat else text, user=user)
    await quiet(stage)
    return "\n".join(answer.text for answer in stage.telegram.visible(chat or user) if answer.id > message.id)


async def presses(stage, user, card, label="Approve", chat=GROUP):
    before = {message.id for message in stage.telegram.visible(chat)}
    stage.telegram.press(card, label, user=user)
    await quiet(stage)
    return "\n".join(message.text for message in stage.telegram.visible(chat) if message.id not in before)
