"""Chooses the conversation for a slash command in a group, which arrives without a thread."""

from dataclasses import replace

from agent_core.identity import rooms
from agent_core.identity.rooms import Conversation
from agent_core.outbox import outbox
from agent_core.runs import runs
from agent_core.runs.runs import Speaker
from bot.inbound.context import InboundContext


def latest_conversation(context: InboundContext, speaker: Speaker) -> Conversation:
    """Return the conversation of the speaker's latest run in this room."""
    address = context.to.address
    thread = runs.latest_thread(context.tx, address.room_id, speaker.id) or ""
    return rooms.current_conversation(context.tx, replace(address, thread=thread))


def open_thread(context: InboundContext, speaker: Speaker, text: str) -> Conversation:
    """Post a task as the first message of a new thread.

    The run starts once that message is sent and its id names the thread.
    """
    thread = rooms.placeholder_thread()
    root = context.say("intake.root", name=speaker.name, text=text)
    outbox.post(context.tx, context.to, root, kind="root", key=thread)
    return rooms.current_conversation(context.tx, replace(context.to.address, thread=thread))
