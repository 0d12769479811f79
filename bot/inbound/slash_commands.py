"""A slash command in a channel is posted nowhere, so it has no thread to be answered in."""

from dataclasses import replace

from agent_core.identity import rooms
from agent_core.identity.rooms import Conversation
from agent_core.outbox import outbox
from agent_core.runs import runs
from agent_core.runs.runs import Speaker
from bot.inbound.arrival import InboundContext


def latest_conversation(arrival: InboundContext, speaker: Speaker) -> Conversation:
    """For a command: where the speaker last had the bot work in this room."""
    address = arrival.to.address
    thread = runs.latest_thread(arrival.tx, address.room_id, speaker.id) or ""
    return rooms.current_conversation(arrival.tx, replace(address, thread=thread))


def open_thread(arrival: InboundContext, speaker: Speaker, text: str) -> Conversation:
    """For a task: post it as a root. The run starts once that is sent, and its id names the thread."""
    thread = rooms.placeholder_thread()
    root = arrival.say("intake.root", name=speaker.name, text=text)
    outbox.post(arrival.tx, arrival.to, root, kind="root", key=thread)
    return rooms.current_conversation(arrival.tx, replace(arrival.to.address, thread=thread))
